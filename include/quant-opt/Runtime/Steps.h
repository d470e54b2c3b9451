//===- Steps.h - The launches of a plan, as they run ------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_STEPS_H
#define QUANT_OPT_RUNTIME_STEPS_H

#include "quant-opt/Runtime/Module.h"

#include <span>

namespace quant_opt::runtime {

using Operands = std::span<const Buffer>;

/// The memory that `parameter` points to or describes, or null.
inline const Buffer *getBuffer(const Parameter &parameter) {
  const auto *map = std::get_if<TensorMap>(&parameter);
  return map ? &map->buffer : std::get_if<Buffer>(&parameter);
}

/// What `buffer` stands for in a step with these `operands`.
inline Buffer resolve(Buffer buffer, Operands operands) {
  return buffer.kind == Buffer::Kind::Operand ? operands[buffer.index] : buffer;
}

/// Calls `visit` with each launch of a verified `plan` and the operands of its
/// step, in stream order.
template <typename Visit>
void forEachLaunch(const Plan &plan, const Visit &visit) {
  if (plan.steps.empty())
    for (const Launch &launch : plan.launches)
      visit(launch, Operands());
  for (const Step &step : plan.steps)
    for (const Launch &launch :
         std::span(plan.launches).subspan(step.first, step.count))
      visit(launch, Operands(step.operands));
}

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_STEPS_H
