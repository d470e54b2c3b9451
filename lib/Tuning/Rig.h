//===- Rig.h - The memory that all candidates run on ------------*- C++ -*-===//

#ifndef QUANT_OPT_TUNING_RIG_H
#define QUANT_OPT_TUNING_RIG_H

#include "quant-opt/Run/Workload.h"

namespace quant_opt::tuning {

using Results = std::vector<run::HostTensor>;

/// One function's arguments on a GPU, with its weights prepared. Any code for
/// that function runs on them, with up to as many rows as they have.
class Rig {
public:
  /// `preparer`, `gpu` and `inputs` must outlive this.
  Rig(const runtime::Executable &preparer, const runtime::Device &gpu,
      std::span<const run::HostTensor> inputs);

  /// What `code` does not write reads as NaN, whatever ran before. `results`
  /// keep their memory from one call to the next.
  void evaluate(const runtime::Executable &code, int64_t rows,
                Results &results);

  /// The median microseconds of a call of each of `codes`, over `rounds` in
  /// which they take turns. No call finds its prepared weights in L2.
  std::vector<double> measure(std::span<const runtime::Executable *const> codes,
                              int64_t rows, size_t rounds);

private:
  void addCopies();
  void reserveWorkspace(const runtime::Executable &code, int64_t rows);
  void launch(const runtime::Executable &code, int64_t rows, size_t copy) const;

  const runtime::Executable &preparer;
  const runtime::Device &gpu;
  run::Workload workload;
  runtime::Resource stream, workspace;
  size_t workspaceBytes = 0;
  std::vector<runtime::Resource> memory;
  /// Sets of prepared weights.
  std::vector<std::vector<QuantOptTensor>> copies;
};

} // namespace quant_opt::tuning

#endif // QUANT_OPT_TUNING_RIG_H
