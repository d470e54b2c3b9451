//===- Schedules.cpp - The default schedules ------------------------------===//

#include "quant-opt/Target/Schedules.h"

#include "quant-opt/Target/Resources.h"

using namespace mlir;
using namespace quant_opt;
using namespace quant_opt::ext;

SmallVector<RowRange> quant_opt::chooseSchedules(const Problem &problem,
                                                 const TargetInfo &target) {
  auto make = [&](Family family, unsigned rows, unsigned records, unsigned n,
                  unsigned k, unsigned split, Scaling scaling, unsigned occ,
                  unsigned blocks) {
    return fillStages(ScheduleAttr::get(problem.record.getContext(), family,
                                        rows, records, n, k, split, scaling,
                                        occ, blocks, 4, 0, 0),
                      problem.record, problem.depth, target);
  };
  return {{1, make(Family::Stream, 1, 2, 2, 4, 2, Scaling::Sum, 2, 132)},
          {8, make(Family::Stream, 8, 2, 2, 4, 2, Scaling::Sum, 2, 132)},
          {64, make(Family::Tile, 64, 1, 8, 1, 3, Scaling::Fragment, 2, 0)},
          {INT64_MAX,
           make(Family::Tile, 128, 2, 8, 1, 1, Scaling::Fragment, 1, 132)}};
}
