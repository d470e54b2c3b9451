//===- Inputs.cpp - Arguments from files or at random ---------------------===//

#include "Inputs.h"
#include "Npy.h"
#include "quant-opt/Run/Random.h"
#include "quant-opt/Runtime/Error.h"

#include "llvm/ADT/STLExtras.h"

using quant_opt::runtime::TensorType;

namespace quant_opt::run {

static constexpr int64_t kDefaultRows = 7;

std::vector<HostTensor> makeInputs(std::span<const TensorType> types,
                                   std::span<const Meaning> meanings,
                                   std::span<const std::string> paths,
                                   std::optional<int64_t> rows) {
  if (paths.size() > types.size())
    throw runtime::Error(QuantOptErrorArgument, "expected at most ",
                         types.size(), " --input files, got ", paths.size());
  if (rows && (*rows < 0 || *rows > runtime::kMaxRows))
    throw runtime::Error(QuantOptErrorArgument, "expected --rows from 0 to ",
                         runtime::kMaxRows, ", got ", *rows);

  std::vector<std::optional<HostTensor>> files(types.size());
  for (auto [file, path, type] : llvm::zip(files, paths, types)) {
    if (path.empty())
      continue;
    const HostTensor &tensor = file.emplace(readNpy(path, type.element));
    for (auto [declared, actual] : llvm::zip(type.shape, tensor.type.shape))
      if (declared == runtime::kRows && !rows)
        rows = actual;
  }

  std::vector<HostTensor> inputs;
  for (auto [index, file] : llvm::enumerate(files))
    inputs.push_back(
        file ? std::move(*file)
             : makeRandom(withRows(types[index], rows.value_or(kDefaultRows)),
                          meanings[index], index));
  return inputs;
}

} // namespace quant_opt::run
