//===- Attributes.cpp - Fuzzes the parsers of attributes and types --------===//

#include "Context.h"
#include "Mutate.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace quant_opt;

/// What passes ask of each, and trust.
static void measure(Attribute attribute) {
  if (auto record = dyn_cast<ext::RecordAttr>(attribute))
    fuzz::require(record.getWords() > 0, "a record to have words");
  if (auto schedule = dyn_cast<ext::ScheduleAttr>(attribute)) {
    Type half = Float16Type::get(attribute.getContext());
    fuzz::require(schedule.getSteps(ext::kMaxWidth) > 0 &&
                      kernel::getInputTileType(schedule, half) &&
                      kernel::getRecordTileType(
                          schedule, ext::RecordAttr::getDense(half)),
                  "a schedule to have steps and tiles");
  }
  if (auto type = dyn_cast<TypeAttr>(attribute))
    if (auto tile = dyn_cast<kernel::TileType>(type.getValue()))
      fuzz::require(tile.getBytes() > 0, "a tile to have bytes");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string text(data, data + size);
  if ((!text.starts_with("#quant_ext") && !text.starts_with("!quant_gpu")) ||
      fuzz::crashesUpstream(text))
    return -1;
  MLIRContext &context = fuzz::getContext();
  Attribute attribute = parseAttribute(text, &context);
  if (!attribute)
    return 0;
  fuzz::require(parseAttribute(llvm::to_string(attribute), &context) ==
                    attribute,
                "the printed form to parse as the same");
  measure(attribute);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed) {
  return fuzz::mutateEither(data, size, room, seed);
}
