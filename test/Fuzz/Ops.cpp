//===- Ops.cpp - Fuzzes the verifiers, through text and bytecode ----------===//

#include "Context.h"
#include "Mutate.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

static OwningOpRef<ModuleOp> parse(const std::string &source,
                                   MLIRContext &context) {
  return parseSourceString<ModuleOp>(source, &context);
}

static std::string print(ModuleOp module, bool isGeneric) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags()
                       .printGenericOpForm(isGeneric)
                       .useLocalScope()
                       .assumeVerified());
  return text;
}

/// The names, attributes and types of our ops.
static std::vector<const void *> describe(ModuleOp module) {
  std::vector<const void *> parts;
  module.walk([&](Operation *op) {
    if (!op->getName().getStringRef().starts_with("quant_"))
      return;
    parts.push_back(op->getName().getAsOpaquePointer());
    parts.push_back(op->getAttrDictionary().getAsOpaquePointer());
    parts.push_back(FunctionType::get(op->getContext(), op->getOperandTypes(),
                                      op->getResultTypes())
                        .getAsOpaquePointer());
  });
  return parts;
}

/// Where a file holds its ops' properties, which our code reads. They are its
/// last section, as a count and then each with its length:
///
///   | 8 | section's length | count | length | bytes | length | bytes | ...
///
/// Nothing unless each of those numbers is below 128, and so one byte.
static std::vector<size_t> findProperties(StringRef bytes) {
  auto getNumber = [&](size_t at) -> size_t { return uint8_t(bytes[at]) >> 1; };
  size_t start = bytes.size() - std::min<size_t>(bytes.size(), 129);
  for (; start + 2 < bytes.size(); ++start) {
    if (bytes[start] != bytecode::Section::kProperties ||
        start + 2 + getNumber(start + 1) != bytes.size())
      continue;
    std::vector<size_t> places;
    size_t at = start + 3, count = 0;
    for (; at < bytes.size(); at += 1 + getNumber(at), ++count)
      llvm::append_range(places, llvm::seq(at + 1, at + 1 + getNumber(at)));
    if (at == bytes.size() && count == getNumber(start + 2))
      return places;
  }
  return {};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string text(data, data + size);
  if (fuzz::crashesUpstream(text))
    return -1;
  MLIRContext &context = fuzz::getContext();
  OwningOpRef<ModuleOp> module = parse(text, context);
  if (!module)
    return 0;
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  fuzz::require(succeeded(writeBytecodeToFile(*module, os)), "bytecode");
  for (const std::string &form : {print(*module, /*isGeneric=*/false), bytes}) {
    OwningOpRef<ModuleOp> again = parse(form, context);
    fuzz::require(again && describe(*again) == describe(*module),
                  "the same ops from their text and their bytecode");
  }

  // Each valid input also stands for a few files with one byte changed.
  std::mt19937 random(llvm::xxh3_64bits(text));
  std::vector<size_t> places = findProperties(bytes);
  for (int i = 0; i < 4 && !places.empty(); ++i) {
    std::string changed = bytes;
    changed[places[random() % places.size()]] ^= char(1 + random() % 63);
    parse(changed, context);
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed) {
  std::mt19937 random(seed);
  std::string text(data, data + size);
  // Only the generic form can leave out an attribute, or miscount operands.
  if (random() % 16 == 0 && !fuzz::crashesUpstream(text))
    if (OwningOpRef<ModuleOp> module = parse(text, fuzz::getContext()))
      text = print(*module, /*isGeneric=*/true);
  return fuzz::handBack(fuzz::mutateTokens(text, random), data, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t firstSize,
                                 const uint8_t *second, size_t secondSize,
                                 uint8_t *data, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  return fuzz::handBack(fuzz::graft({first, first + firstSize},
                                    {second, second + secondSize}, random),
                        data, room);
}
