//===- Npy.cpp - Fuzzes the reader of NumPy's files -----------------------===//

#include "tools/quant-run/Npy.h"
#include "Mutate.h"
#include "quant-opt/Runtime/Error.h"

using namespace quant_opt;
using runtime::ElementType;

static void parse(llvm::StringRef bytes, ElementType element) try {
  fuzz::require(run::parseNpy("path", bytes, element).bytes.size() <
                    bytes.size(),
                "no more elements than the file holds");
} catch (const runtime::Error &error) {
  fuzz::require(error.getKind() == QuantOptErrorArgument, "the file's fault");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  for (ElementType element : {ElementType::F16, ElementType::BF16,
                              ElementType::I32, ElementType::F8E4M3FN})
    parse({reinterpret_cast<const char *>(data), size}, element);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed) {
  return fuzz::mutateEither(data, size, room, seed);
}
