//===- Compiler.cpp - The half of the C API that needs MLIR ---------------===//

#include "Objects.h"
#include "quant-opt/Pipelines/Pipelines.h"
#include "quant-opt/Program/Program.h"
#include "quant-opt/Program/Records.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Tuning/Tuner.h"

using namespace quant_opt;
using namespace quant_opt::capi;
using namespace quant_opt::runtime;

struct QuantOptProgram : Program {
  using Program::Program;
};

QuantOptError *quantOptParse(const char *ir, size_t size,
                             const char *sourceName, const char *function,
                             QuantOptProgram **program) {
  return guard([&] {
    *nonNull(program, "program") = nullptr;
    *program = new QuantOptProgram({nonNull(ir, "ir"), size},
                                   sourceName ? sourceName : "<ir>",
                                   function ? function : "");
  });
}

void quantOptDestroyProgram(QuantOptProgram *program) { delete program; }

const uint32_t *quantOptGetWeightArguments(const QuantOptProgram *program,
                                           size_t *count) {
  std::span<const uint32_t> positions;
  if (program)
    positions = program->getWeightArguments();
  if (count)
    *count = positions.size();
  return positions.data();
}

QuantOptError *quantOptCompile(const QuantOptProgram *program, int device,
                               const char *target,
                               QuantOptExecutable **executable) {
  return guard([&] {
    *nonNull(executable, "executable") = nullptr;
    nonNull(program, "program");
    *executable = new QuantOptExecutable{
        device == QUANT_OPT_CPU
            ? program->compileForCpu()
            : program->compileForGpu(Device(device), target ? target : "")};
  });
}

QuantOptError *quantOptCompileModule(const QuantOptProgram *program,
                                     const char *target,
                                     unsigned multiprocessors,
                                     QuantOptWriteBytes write, void *context) {
  return guard([&] {
    nonNull(program, "program");
    nonNull(write, "write");
    std::vector<uint8_t> bytes =
        serialize(program->compileModule({.chip = nonNull(target, "target"),
                                          .multiprocessors = multiprocessors}));
    write(bytes.data(), bytes.size(), context);
  });
}

QuantOptError *quantOptCompileTraced(const QuantOptProgram *program, int device,
                                     const char *target,
                                     QuantOptExecutable **executable) {
  return guard([&] {
    *nonNull(executable, "executable") = nullptr;
    *executable = new QuantOptExecutable{
        nonNull(program, "program")
            ->compileForGpu(Device(device), target ? target : "",
                            /*trace=*/true)};
  });
}

QuantOptTuning quantOptGetDefaultTuning() { return kDefaultTuning; }

QuantOptError *quantOptTune(const QuantOptProgram *program, int device,
                            const QuantOptTuning *tuning, QuantOptWrite write) {
  return guard([&] {
    if (device == QUANT_OPT_CPU)
      throw Error(QuantOptErrorArgument, "expected a GPU to tune on");
    std::string json = tune(*nonNull(program, "program"), Device(device),
                            *nonNull(tuning, "tuning"));
    if (write)
      write(json.c_str(), tuning->context);
  });
}

QuantOptError *quantOptClearTuning() { return guard(Records::clear); }
