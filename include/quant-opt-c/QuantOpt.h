//===- QuantOpt.h - The C API -------------------------------------*- C -*-===//

#ifndef QUANT_OPT_C_QUANTOPT_H
#define QUANT_OPT_C_QUANTOPT_H

// A program is one function of an IR text. Compiling it for a device gives an
// executable, which has two stages:
//
//   quantOptLaunch(executable, QuantOptPrepare, &call);  // once per weights
//   quantOptWaitForWeights(executable, stream, &call.weightsComplete);
//   quantOptLaunch(executable, QuantOptRun, &call);      // any number of times
//
// The caller owns all memory. Objects are immutable, so threads may share them.
// A function that can fail returns null on success, and else an error that the
// caller must destroy. The others give zero or nothing for a null object.
//
// libQuantOpt.so has all of this. libQuantOptRuntime.so, which holds no LLVM,
// lacks the functions of programs and of tuning.

#include "quant-opt-c/Types.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using): this is C.
typedef struct QuantOptError QuantOptError;
typedef struct QuantOptProgram QuantOptProgram;
typedef struct QuantOptExecutable QuantOptExecutable;
typedef struct QuantOptTrace QuantOptTrace;
typedef struct QuantOptBuffer QuantOptBuffer;

/// These receive a text or bytes, which are valid until they return.
typedef void (*QuantOptWrite)(const char *text, void *context);
typedef void (*QuantOptWriteBytes)(const void *bytes, size_t size,
                                   void *context);
// NOLINTEND(modernize-use-using)

/// A device is this, or the number of a GPU.
#define QUANT_OPT_CPU (-1)

QuantOptErrorKind quantOptGetErrorKind(const QuantOptError *error);
const char *quantOptGetErrorMessage(const QuantOptError *error);
void quantOptDestroyError(QuantOptError *error);

/// Parses and verifies `size` bytes of IR, which diagnostics call `sourceName`.
/// That may be null, and so may `function` if there is only one public one.
QuantOptError *quantOptParse(const char *ir, size_t size,
                             const char *sourceName, const char *function,
                             QuantOptProgram **program);
void quantOptDestroyProgram(QuantOptProgram *program);

/// The positions of the `count` arguments that lead to nothing but the weights
/// of matmuls and rotations.
const uint32_t *quantOptGetWeightArguments(const QuantOptProgram *program,
                                           size_t *count);

/// Generates code for `device`; for a GPU, through the disk cache. The program
/// may be destroyed afterwards. `target` is null for the GPU's own code, or
/// names an older chip, such as `sm_80`, whose code is to run there. The CPU
/// ignores it.
QuantOptError *quantOptCompile(const QuantOptProgram *program, int device,
                               const char *target,
                               QuantOptExecutable **executable);

/// Generates code for the chip `target`, with no need of a GPU, and passes the
/// module to `write` in one piece. `multiprocessors` is the card's SM count, or
/// 0 for that of the chip's usual card.
QuantOptError *quantOptCompileModule(const QuantOptProgram *program,
                                     const char *target,
                                     unsigned multiprocessors,
                                     QuantOptWriteBytes write, void *context);

/// Loads a function of such a module, or of what `quant-compile --emit=module`
/// wrote, onto a GPU.
QuantOptError *quantOptLoad(const void *module, size_t size,
                            const char *function, int device,
                            QuantOptExecutable **executable);

/// No launch of the executable may be in flight, or in a graph that is replayed
/// later.
void quantOptDestroyExecutable(QuantOptExecutable *executable);

/// Types live as long as the executable. An index out of range gives all zeros.
size_t quantOptCountArguments(const QuantOptExecutable *executable);
QuantOptType quantOptGetArgumentType(const QuantOptExecutable *executable,
                                     size_t index);

/// What `stage` writes: the prepared weights, or the results.
size_t quantOptCountOutputs(const QuantOptExecutable *executable,
                            QuantOptStage stage);
QuantOptType quantOptGetOutputType(const QuantOptExecutable *executable,
                                   QuantOptStage stage, size_t index);

bool quantOptReadsArgument(const QuantOptExecutable *executable,
                           QuantOptStage stage, size_t index);

/// The size of a tensor of `type`, with `rows` as the row count.
QuantOptError *quantOptGetByteSize(QuantOptType type, int64_t rows,
                                   size_t *bytes);

/// Checks `arguments` and tells what a launch needs: the row count, which
/// completes the shapes of the outputs, and the size of the workspace.
QuantOptError *quantOptMeasure(const QuantOptExecutable *executable,
                               QuantOptStage stage, QuantOptTensors arguments,
                               int64_t *rows, size_t *workspaceBytes);

/// Checks `call` and runs a stage. On a GPU this only enqueues kernels: it
/// allocates nothing, never synchronizes and can be captured in a CUDA graph.
QuantOptError *quantOptLaunch(const QuantOptExecutable *executable,
                              QuantOptStage stage, const QuantOptCall *call);

/// Synchronizes `stream`, which makes weights prepared in it safe for every
/// stream. If it is being captured, sets `complete` to false instead.
QuantOptError *quantOptWaitForWeights(const QuantOptExecutable *executable,
                                      void *stream, bool *complete);

/// A buffer is memory on `device`, aligned for any use here, for a host that
/// has no allocator of its own. It starts with `contents`, unless that is null.
QuantOptError *quantOptCreateBuffer(int device, size_t bytes,
                                    const void *contents,
                                    QuantOptBuffer **buffer);
void quantOptDestroyBuffer(QuantOptBuffer *buffer);
void *quantOptGetBufferData(const QuantOptBuffer *buffer);

/// Copies all of a buffer to the host, after the work in the null stream.
QuantOptError *quantOptReadBuffer(const QuantOptBuffer *buffer, void *contents);

/// A trace is a timeline of the blocks of any number of launches on one GPU.
QuantOptError *quantOptCreateTrace(QuantOptTrace **trace);
void quantOptDestroyTrace(QuantOptTrace *trace);

/// As `quantOptCompile` for a GPU, but the run's kernels record their phases.
/// They take the same prepared weights, and `quantOptRunTraced` launches them.
QuantOptError *quantOptCompileTraced(const QuantOptProgram *program, int device,
                                     const char *target,
                                     QuantOptExecutable **executable);

/// Launches the stage QuantOptRun, and adds its kernels to `trace`. If they are
/// captured in a graph, each replay overwrites their records.
QuantOptError *quantOptRunTraced(const QuantOptExecutable *executable,
                                 const QuantOptCall *call,
                                 QuantOptTrace *trace);

/// Waits for the GPU, and passes `write` Chrome's trace events if `json` is
/// set, or else a summary.
QuantOptError *quantOptDescribeTrace(const QuantOptTrace *trace, bool json,
                                     QuantOptWrite write, void *context);

QuantOptTuning quantOptGetDefaultTuning(void);

/// Times `program` on a GPU with other plans, and records those that win, which
/// later calls of `quantOptCompile` follow. The executables that those return
/// take the same prepared weights. `write`, unless null, gets all measurements
/// as JSON, and `tuning->context`.
QuantOptError *quantOptTune(const QuantOptProgram *program, int device,
                            const QuantOptTuning *tuning, QuantOptWrite write);

/// Deletes the records of all GPUs.
QuantOptError *quantOptClearTuning(void);

#ifdef __cplusplus
}
#endif

#endif // QUANT_OPT_C_QUANTOPT_H
