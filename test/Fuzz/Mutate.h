//===- Mutate.h - Changes that keep a text's grammar ------------*- C++ -*-===//

#ifndef QUANT_OPT_TEST_FUZZ_MUTATE_H
#define QUANT_OPT_TEST_FUZZ_MUTATE_H

#include <cstdint>
#include <random>
#include <string>

// libFuzzer fixes these names.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t firstSize,
                                 const uint8_t *second, size_t secondSize,
                                 uint8_t *data, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
}
// NOLINTEND(readability-identifier-naming)

namespace fuzz {

/// libFuzzer's own mutation, which draws on the dictionary.
std::string mutateBytes(std::string bytes);

/// Replaces a number or a word of MLIR or JSON, or drops or repeats an item of
/// a list. So most results get past the parser, which is not ours.
std::string mutateTokens(std::string text, std::mt19937 &random);

/// Gives a type or an attribute of `text` the parameters of one in `donor`.
std::string graft(const std::string &text, const std::string &donor,
                  std::mt19937 &random);

/// A custom mutator that does one or the other.
size_t mutateEither(uint8_t *data, size_t size, size_t room, unsigned seed);

/// Puts `bytes` in a custom mutator's buffer, and returns their length.
size_t handBack(const std::string &bytes, uint8_t *data, size_t room);

/// Reports the input as a finding, unless `holds`.
void require(bool holds, const char *what);

} // namespace fuzz

#endif // QUANT_OPT_TEST_FUZZ_MUTATE_H
