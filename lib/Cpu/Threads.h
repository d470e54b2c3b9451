//===- Threads.h - Tasks on several threads ---------------------*- C++ -*-===//

#ifndef QUANT_OPT_LIB_CPU_THREADS_H
#define QUANT_OPT_LIB_CPU_THREADS_H

#include "llvm/ADT/StringRef.h"

namespace quant_opt::cpu {

/// What generated code calls `runTasks`.
constexpr llvm::StringLiteral kRunTasksName = "quant_opt.run_tasks";

using TaskFn = void (*)(void *context, int64_t number);

/// Calls `task` with each number below `count`, on this thread and others,
/// and waits for all. If any fails an assertion, this fails the first such one.
void runTasks(TaskFn task, void *context, int64_t count);

} // namespace quant_opt::cpu

#endif // QUANT_OPT_LIB_CPU_THREADS_H
