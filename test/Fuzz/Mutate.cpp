//===- Mutate.cpp - Changes that keep a text's grammar --------------------===//

#include "Mutate.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <vector>

namespace {

struct Span {
  size_t start, size;
};

constexpr auto kTypes = std::to_array<std::string_view>(
    {"f16",      "bf16",     "f32",       "f64",  "i1",
     "i4",       "i8",       "i16",       "i32",  "i64",
     "i0",       "i65536",   "si4",       "ui0",  "ui2",
     "ui3",      "ui4",      "ui8",       "ui32", "index",
     "f4E2M1FN", "f8E4M3FN", "f8E8M0FNU", "tf32", "complex<f32>"});

template <typename Items>
auto choose(const Items &items, std::mt19937 &random) {
  return items[random() % items.size()];
}

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isInWord(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.';
}

/// Numbers, question marks and words. The `x` in a shape is none of these.
std::vector<Span> findTokens(const std::string &text) {
  std::vector<Span> tokens;
  for (size_t at = 0; at < text.size();) {
    size_t start = at++;
    bool isSize = isDigit(text[start]) || text[start] == '?';
    if (!isSize && !isInWord(text[start]))
      continue;
    while (isSize ? isDigit(text[at]) : isInWord(text[at]))
      ++at;
    tokens.push_back({start, at - start});
    at += isSize && text[at] == 'x' ? 1 : 0;
  }
  return tokens;
}

/// What lies around `at`, up to any of `stops` or a bracket that it is in.
Span widen(const std::string &text, size_t at, std::string_view stops) {
  auto scan = [&](size_t end, int step) {
    for (int depth = 0; end < text.size(); end += step) {
      bool isArrow = end > 0 && text.compare(end - 1, 2, "->") == 0;
      depth += step * (std::ranges::count(std::string_view("([{<"), text[end]) -
                       std::ranges::count(std::string_view(")]}>"), text[end]) +
                       isArrow);
      if (depth < 0 || (depth == 0 && stops.find(text[end]) != stops.npos))
        break;
    }
    return end;
  };
  size_t start = scan(at - 1, -1) + 1;
  return {start, scan(at, 1) - start};
}

std::string mutateNumber(const std::string &number, std::mt19937 &random) {
  uint64_t value = std::strtoull(number.c_str(), nullptr, 10);
  uint64_t power = uint64_t{1} << random() % 64;
  std::array<uint64_t, 10> others = {
      0,         random() % 9, value + 1, value - 1,     value * 2,
      value / 2, power,        power - 1, value * power, value + power};
  std::string digits = std::to_string(choose(others, random));
  return choose(std::array<std::string, 8>{"?", "-" + digits, digits, digits,
                                           digits, digits, digits, digits},
                random);
}

std::string replaceAll(std::string text, const std::string &old,
                       const std::string &fresh) {
  for (size_t at = 0; (at = text.find(old, at)) != text.npos;
       at += fresh.size())
    text.replace(at, old.size(), fresh);
  return text;
}

} // namespace

std::string fuzz::mutateBytes(std::string bytes) {
  size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size,
                                bytes.size()));
  return bytes;
}

std::string fuzz::mutateTokens(std::string text, std::mt19937 &random) {
  std::vector<Span> tokens = findTokens(text);
  if (tokens.empty())
    return mutateBytes(text);
  // Most words are keywords, and few of their changes parse.
  Span token = choose(tokens, random);
  auto spell = [&](Span span) { return text.substr(span.start, span.size); };
  auto isSize = [&] {
    return isDigit(text[token.start]) || spell(token) == "?";
  };
  auto isType = [&] { return std::ranges::count(kTypes, spell(token)) != 0; };
  if (!isSize() && !isType())
    token = choose(tokens, random);

  std::string fresh;
  if (random() % 8 == 0) {
    bool isInShape = isSize() && text[token.start + token.size] == 'x';
    if (!isInShape)
      token = widen(text, token.start, ",");
    fresh = spell(token) + (isInShape ? "x" : ",") + spell(token);
    if (random() % 2 == 0) {
      fresh.clear();
      if (isInShape || text[token.start + token.size] == ',')
        ++token.size;
      else if (token.start > 0 && text[token.start - 1] == ',')
        token = {token.start - 1, token.size + 1};
    }
  } else if (isSize()) {
    fresh = mutateNumber(spell(token), random);
  } else if (isType()) {
    fresh = choose(kTypes, random);
  } else {
    fresh = random() % 2 == 0 ? spell(choose(tokens, random))
                              : mutateBytes(spell(token));
  }

  // A value's type is spelled at each use, and sizes must agree between types.
  Span scope = token;
  if (size_t open = widen(text, token.start, "").start;
      open > 0 && random() % 4 != 0) {
    scope = {open - 1, widen(text, token.start, "").size + 2};
    if (text[scope.start] != '<')
      return text.replace(token.start, token.size, fresh);
  }
  if (token.size == 0 || token.start < scope.start)
    return text;
  return replaceAll(
      text, spell(scope),
      spell(scope).replace(token.start - scope.start, token.size, fresh));
}

std::string fuzz::graft(const std::string &text, const std::string &donor,
                        std::mt19937 &random) {
  // Each name, with what its angle brackets hold.
  using Group = std::pair<std::string, std::string>;
  auto findGroups = [](const std::string &source) {
    std::vector<Group> groups;
    for (Span name : findTokens(source))
      if (size_t open = name.start + name.size; source[open] == '<')
        groups.emplace_back(
            source.substr(name.start, name.size),
            source.substr(open, widen(source, open + 1, "").size + 2));
    return groups;
  };
  std::vector<Group> own = findGroups(text), others = findGroups(donor);
  if (own.empty())
    return text;
  Group old = choose(own, random);
  std::erase_if(others, [&](const Group &it) { return it.first != old.first; });
  return others.empty()
             ? text
             : replaceAll(text, old.second, choose(others, random).second);
}

size_t fuzz::mutateEither(uint8_t *data, size_t size, size_t room,
                          unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 2 == 0)
    return LLVMFuzzerMutate(data, size, room);
  return handBack(mutateTokens({data, data + size}, random), data, room);
}

size_t fuzz::handBack(const std::string &bytes, uint8_t *data, size_t room) {
  return bytes.copy(reinterpret_cast<char *>(data), room);
}

void fuzz::require(bool holds, const char *what) {
  if (holds)
    return;
  std::printf("expected %s\n", what);
  std::fflush(stdout);
  std::abort();
}

/// LLVM's inline allocators poison memory that its own code would never clear.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}
