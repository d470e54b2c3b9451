//===- Record.cpp - Fuzzes the reader of tuning records -------------------===//

#include "Mutate.h"
#include "lib/Program/RecordFormat.h"
#include "quant-opt/Runtime/Error.h"

using namespace quant_opt;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) try {
  // The seeds are records of this problem.
  std::string problem = "problem", text(data, data + size);
  if (std::optional<PlansByRows> plans = parseRecord(problem, text, "path"))
    fuzz::require(parseRecord(problem, formatRecord(problem, *plans), "path") ==
                      plans,
                  "a record to keep its plans when it is written again");
  return 0;
} catch (const runtime::Error &) {
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed) {
  return fuzz::mutateEither(data, size, room, seed);
}
