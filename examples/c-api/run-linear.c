// Compiles a 4-bit linear layer, loads it, runs it, and checks the result.
// With a chip it makes a module and loads that onto GPU 0; without, it compiles
// for the CPU.

#include <quant-opt-c/QuantOpt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 4, K = 512, N = 256, GROUP = 128, MAX_TENSORS = 8 };

static const char ir[] =
    "#int4 = #quant_ext.format<code = ui4, packing = <axis = 0>,\n"
    "    block = [128, 1], scale = f16, zero_offset = 8>\n"
    "!x = tensor<?x512xf16>\n"
    "!codes = tensor<64x256xi32>\n"
    "!scales = tensor<4x256xf16>\n"
    "!w = tensor<512x256xf16>\n"
    "!y = tensor<?x256xf16>\n"
    "func.func @linear(%x: !x, %codes: !codes, %scales: !scales) -> !y {\n"
    "  %w = quant_ext.dequantize %codes, %scales format(#int4)\n"
    "      : !codes, !scales -> !w\n"
    "  %c0 = arith.constant 0 : index\n"
    "  %rows = tensor.dim %x, %c0 : !x\n"
    "  %out = tensor.empty(%rows) : !y\n"
    "  %y = quant_ext.matmul ins(%x, %w : !x, !w) outs(%out : !y) -> !y\n"
    "  return %y : !y\n"
    "}\n";

static _Float16 x[M][K], scales[K / GROUP][N], y[M][N];
static uint32_t codes[K / 8][N];

static void check(QuantOptError *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", quantOptGetErrorMessage(error));
  quantOptDestroyError(error);
  exit(EXIT_FAILURE);
}

typedef struct {
  void *bytes;
  size_t size;
} Module;

static void keep(const void *bytes, size_t size, void *context) {
  Module *module = context;
  module->bytes = malloc(size);
  if (module->bytes)
    memcpy(module->bytes, bytes, module->size = size);
}

static QuantOptExecutable *compile(int device, const char *chip) {
  QuantOptProgram *program;
  QuantOptExecutable *executable;
  check(quantOptParse(ir, strlen(ir), "linear.mlir", "linear", &program));
  if (chip) {
    // The module could as well be saved, and loaded on another machine.
    Module module = {0};
    check(quantOptCompileModule(program, chip, 0, keep, &module));
    check(
        quantOptLoad(module.bytes, module.size, "linear", device, &executable));
    free(module.bytes);
  } else {
    check(quantOptCompile(program, device, NULL, &executable));
  }
  quantOptDestroyProgram(program);
  return executable;
}

// A host with an allocator of its own passes that one's pointers instead.
typedef struct {
  int device;
  size_t count;
  QuantOptBuffer *buffers[2 * MAX_TENSORS];
} Memory;

static void *allocate(Memory *memory, size_t bytes, const void *contents) {
  QuantOptBuffer **buffer = &memory->buffers[memory->count++];
  check(quantOptCreateBuffer(memory->device, bytes, contents, buffer));
  return quantOptGetBufferData(*buffer);
}

static QuantOptTensor makeTensor(Memory *memory, QuantOptType type,
                                 const void *contents) {
  size_t bytes;
  check(quantOptGetByteSize(type, M, &bytes));
  return (QuantOptTensor){allocate(memory, bytes, contents), type};
}

static void run(const QuantOptExecutable *executable, int device) {
  Memory memory = {.device = device};
  const int64_t xShape[] = {M, K}, yShape[] = {M, N};
  QuantOptTensor result =
      makeTensor(&memory, (QuantOptType){QuantOptF16, 2, yShape}, NULL);
  QuantOptTensor arguments[] = {
      makeTensor(&memory, (QuantOptType){QuantOptF16, 2, xShape}, x),
      makeTensor(&memory, quantOptGetArgumentType(executable, 1), codes),
      makeTensor(&memory, quantOptGetArgumentType(executable, 2), scales)};
  QuantOptTensor prepared[MAX_TENSORS];
  size_t count = quantOptCountOutputs(executable, QuantOptPrepare);
  for (size_t i = 0; i < count; ++i)
    prepared[i] = makeTensor(
        &memory, quantOptGetOutputType(executable, QuantOptPrepare, i), NULL);

  // The first stage repacks the weights; only the second is repeated in use.
  QuantOptCall call = {.arguments = {arguments, 3},
                       .prepared = {prepared, count},
                       .results = {&result, 1}};
  for (QuantOptStage stage = QuantOptPrepare; stage <= QuantOptRun; ++stage) {
    int64_t rows;
    check(quantOptMeasure(executable, stage, call.arguments, &rows,
                          &call.workspaceBytes));
    call.workspace = allocate(&memory, call.workspaceBytes, NULL);
    check(quantOptLaunch(executable, stage, &call));
    if (stage == QuantOptPrepare)
      check(quantOptWaitForWeights(executable, NULL, &call.weightsComplete));
  }

  check(quantOptReadBuffer(memory.buffers[0], y));
  for (size_t i = 0; i < memory.count; ++i)
    quantOptDestroyBuffer(memory.buffers[i]);
}

// With these values every sum is exact.
static void makeOperands(void) {
  for (int k = 0; k < K; ++k)
    for (int m = 0; m < M; ++m)
      x[m][k] = rand() % 3 - 1;
  for (int n = 0; n < N; ++n) {
    for (int word = 0; word < K / 8; ++word)
      codes[word][n] = rand() * 2654435761U;
    for (int group = 0; group < K / GROUP; ++group)
      scales[group][n] = 0.25F * (1 + rand() % 2);
  }
}

static int countRight(void) {
  int right = 0;
  for (int m = 0; m < M; ++m) {
    for (int n = 0; n < N; ++n) {
      float sum = 0;
      for (int k = 0; k < K; ++k) {
        int code = codes[k / 8][n] >> 4 * (k % 8) & 15;
        sum += (float)x[m][k] * (code - 8) * (float)scales[k / GROUP][n];
      }
      right += y[m][n] == (_Float16)sum;
    }
  }
  return right;
}

int main(int argc, char **argv) {
  const char *chip = argc > 1 ? argv[1] : NULL;
  int device = chip ? 0 : QUANT_OPT_CPU;
  makeOperands();
  QuantOptExecutable *executable = compile(device, chip);
  run(executable, device);
  quantOptDestroyExecutable(executable);

  int right = countRight();
  printf("%d of %d results are right\n", right, M * N);
  return right == M * N ? EXIT_SUCCESS : EXIT_FAILURE;
}
