//===- Types.h - Plain data of the C API --------------------------*- C -*-===//

#ifndef QUANT_OPT_C_TYPES_H
#define QUANT_OPT_C_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using,performance-enum-size): this is C.

typedef enum QuantOptErrorKind {
  /// The tensors or other parameters of a call do not fit.
  QuantOptErrorArgument,
  /// The compiler rejected the IR; the message holds its diagnostics.
  QuantOptErrorCompile,
  /// A compiled module is damaged or comes from another version.
  QuantOptErrorModule,
  /// The driver or the GPU is missing, unsuitable or reported a failure.
  QuantOptErrorDevice,
  /// Anything else, such as a lack of memory.
  QuantOptErrorSystem,
} QuantOptErrorKind;

typedef enum QuantOptElementType {
  QuantOptF16,
  QuantOptBF16,
  QuantOptF32,
  QuantOptF64,
  QuantOptI8,
  QuantOptI16,
  QuantOptI32,
  QuantOptI64,
  /// Also accepted where a function declares QuantOptI8.
  QuantOptU8,
  QuantOptF8E4M3FN,
  QuantOptF8E8M0FNU,
} QuantOptElementType;

/// Stands for the row count in the shape of a declared type. In a result's,
/// `d * QUANT_OPT_ROWS` stands for that count over `d`, rounded up.
#define QUANT_OPT_ROWS (-1)

/// What a `size` in the shape of a declared type comes to with `rows` rows.
static inline int64_t quantOptResolveSize(int64_t size, int64_t rows) {
  return size >= 0 ? size : (rows - size - 1) / -size;
}

/// Every tensor starts at a multiple of this many bytes.
#define QUANT_OPT_TENSOR_ALIGNMENT 16

/// The workspace starts at a multiple of this many bytes.
#define QUANT_OPT_WORKSPACE_ALIGNMENT 256

typedef struct QuantOptType {
  QuantOptElementType element;
  size_t rank;
  const int64_t *shape;
} QuantOptType;

/// A contiguous row-major tensor. All zeros stands for an argument left out.
typedef struct QuantOptTensor {
  void *data;
  QuantOptType type;
} QuantOptTensor;

typedef struct QuantOptTensors {
  const QuantOptTensor *items;
  size_t count;
} QuantOptTensors;

typedef enum QuantOptStage {
  /// Once for a set of weights: reads arguments, writes the prepared weights.
  QuantOptPrepare,
  /// On every call: reads arguments and prepared weights, writes the results.
  QuantOptRun,
} QuantOptStage;

/// The memory that one stage works on, all of it on the executable's device.
/// What a stage writes must not overlap anything else here.
typedef struct QuantOptCall {
  /// One entry for each argument of the source. Those that the stage does not
  /// read may be left out.
  QuantOptTensors arguments;
  QuantOptTensors prepared;
  /// Ignored by QuantOptPrepare.
  QuantOptTensors results;
  void *workspace;
  size_t workspaceBytes;
  /// A CUstream; ignored on the CPU.
  void *stream;
  /// The prepared weights are known to be complete, so the first kernel may
  /// fetch them while its predecessor in the stream still runs.
  bool weightsComplete;
} QuantOptCall;

/// What to tune for. Start from `quantOptGetDefaultTuning`.
typedef struct QuantOptTuning {
  /// As for `quantOptCompile`.
  const char *target;
  /// The row counts to measure. With none, the end of each default range.
  const int64_t *rows;
  size_t rowCount;
  /// The plans to try for each launch at each count, besides the default.
  size_t candidates;
  /// The share of the time that other plans must save to replace the default.
  double margin;
  /// The first arguments, in host memory. Those that are left out, or have
  /// dynamic rows, are random.
  QuantOptTensors arguments;
  /// The caller's CUstream, which must not be capturing.
  void *stream;
  /// If set, gets a line after each row count, and returns whether to go on.
  bool (*progress)(const char *line, void *context);
  void *context;
} QuantOptTuning;

// NOLINTEND(modernize-use-using,performance-enum-size)

#endif // QUANT_OPT_C_TYPES_H
