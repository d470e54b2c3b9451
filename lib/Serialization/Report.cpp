//===- Report.cpp - What each kernel is and needs -------------------------===//

#include "quant-opt/Serialization/Report.h"

#include "quant-opt/Dialect/QuantGPU/IR/QuantGPU.h"
#include "quant-opt/Runtime/Steps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quant_opt;
using kernel::QuantGPUDialect;

static Attribute findAttr(gpu::GPUModuleOp source, StringRef name) {
  for (Operation &kernel : *source.getBody())
    if (Attribute found = kernel.getAttr(name))
      return found;
  return nullptr;
}

Attribute quant_opt::findSchedule(gpu::GPUModuleOp source) {
  return findAttr(source, QuantGPUDialect::kScheduleAttr);
}

/// The larger of the time to move each operand once and the time to multiply.
static void printFloor(raw_ostream &os, ArrayRef<int64_t> problem,
                       int64_t rowCount, const TargetInfo &target) {
  auto [rows, depth, columns, weightBytes] = std::array{
      static_cast<double>(rowCount), static_cast<double>(problem[0]),
      static_cast<double>(problem[1]), static_cast<double>(problem[2])};
  double moving =
      (weightBytes + 2 * rows * (depth + columns)) / target.bytesPerMicrosecond;
  double computing = 2 * rows * depth * columns / target.flopsPerMicrosecond;
  os << llvm::formatv("    floor: {0:F2} us at {1} rows, bound by {2}\n",
                      std::max(moving, computing), rowCount,
                      moving > computing ? "memory" : "tensor cores");
}

static void printLaunch(raw_ostream &os, const runtime::Launch &launch,
                        int64_t times, gpu::GPUModuleOp source,
                        const Assembly &assembly, const TargetInfo &target) {
  bool isBounded = launch.maxRows != std::numeric_limits<int64_t>::max();
  int64_t first = std::max<int64_t>(launch.minRows, 1);
  os << "  " << source.getName();
  if (isBounded)
    os << ", rows " << first << " to " << launch.maxRows;
  else if (first > 1)
    os << ", rows from " << first;
  if (times > 1)
    os << ", " << times << " times";
  os << llvm::formatv("\n    threads: {0}, registers: {1}, shared bytes: {2}, "
                      "spilled bytes: {3}{4}\n",
                      launch.threads, assembly.registers, launch.sharedBytes,
                      assembly.spilledBytes,
                      assembly.serialized ? ", wgmma serialized" : "");

  if (Attribute schedule = findSchedule(source))
    os << "    schedule: " << schedule << "\n";
  auto problem = dyn_cast_if_present<DenseI64ArrayAttr>(
      findAttr(source, QuantGPUDialect::kProblemAttr));
  if (problem && problem.size() == 4) {
    int64_t rows = isBounded ? launch.maxRows : first;
    printFloor(os, problem, problem[3] < 0 ? rows : problem[3], target);
  }
}

void quant_opt::printReport(raw_ostream &os, const runtime::Module &module,
                            ArrayRef<gpu::GPUModuleOp> sources,
                            ArrayRef<Assembly> assemblies,
                            const TargetInfo &target) {
  auto printPlan = [&](const Twine &title, const runtime::Plan &plan) {
    os << title << "\n";
    DenseMap<const runtime::Launch *, int64_t> times;
    runtime::forEachLaunch(
        plan, [&](const runtime::Launch &launch, auto) { ++times[&launch]; });
    for (const runtime::Launch &launch : plan.launches)
      printLaunch(os, launch, times[&launch], sources[launch.kernel],
                  assemblies[launch.kernel], target);
  };
  for (const runtime::Function &function : module.functions) {
    if (function.prepare)
      printPlan("@" + function.name + ", once for its weights",
                *function.prepare);
    printPlan("@" + function.name, function.run);
  }
}
