//===- Records.h - Tuned plans on disk --------------------------*- C++ -*-===//

#ifndef QUANT_OPT_PROGRAM_RECORDS_H
#define QUANT_OPT_PROGRAM_RECORDS_H

#include "quant-opt/Dialect/QuantExt/Transforms/Plans.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Runtime/Device.h"

#include "llvm/Support/JSON.h"

#include <filesystem>

namespace quant_opt {

/// What the tuner chose on one kind of GPU: a JSON file for each problem, in
/// the cache's folder `tuning`. Unlike compiled code, they serve every release.
class Records {
public:
  Records(const runtime::Device &device, const GpuOptions &options);

  bool isEmpty() const;

  /// Leaves out the `problems` whose records are missing, and with a warning
  /// those whose records are damaged, untrusted or of a later version.
  ext::Plans read(const std::vector<std::string> &problems) const;

  /// A text that is equal for equal plans.
  static std::string format(const ext::Plans &plans);

  /// Replaces the plans at the same row counts, and keeps the others, even if
  /// several processes add at once. Throws a runtime::Error if a record cannot
  /// be written, or is of a later version.
  void add(const ext::Plans &plans) const;

  /// Deletes the records of all GPUs.
  static void clear();

private:
  std::filesystem::path folder;
};

} // namespace quant_opt

#endif // QUANT_OPT_PROGRAM_RECORDS_H
