//===- quant-run.cpp - Runs a function on the CPU or a GPU ----------------===//

#include "Bench.h"
#include "Inputs.h"
#include "Npy.h"
#include "Reference.h"
#include "quant-opt/Program/ChooseTarget.h"
#include "quant-opt/Program/Records.h"
#include "quant-opt/Runtime/Files.h"
#include "quant-opt/Runtime/GpuExecutable.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Trace.h"
#include "quant-opt/Tuning/Tuner.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

#include <iomanip>
#include <iostream>

namespace cl = llvm::cl;
using namespace quant_opt;
using namespace quant_opt::run;
using runtime::Error;

namespace {

enum class DeviceKind : uint8_t { Any, Cpu, Cuda };

struct Options {
  cl::OptionCategory category{"Options"};
  cl::opt<std::string> file{cl::Positional, cl::Required, cl::cat(category),
                            cl::desc("<IR, or a compiled module>")};
  cl::opt<DeviceKind> device{
      "device", cl::cat(category),
      cl::desc(
          "Where to run (default: the GPU if one is usable, else the CPU)"),
      cl::values(
          clEnumValN(DeviceKind::Cpu, "cpu", "This machine's CPU"),
          clEnumValN(DeviceKind::Cuda, "cuda", "The first visible GPU"))};
  cl::opt<std::string> target{
      "target", cl::cat(category), cl::value_desc("chip"),
      cl::desc("Run an older chip's code, such as sm_80, on the GPU")};
  cl::opt<std::string> function{
      "function", cl::cat(category), cl::value_desc("name"),
      cl::desc("The function to run, if there are several")};
  cl::list<std::string> inputs{
      "input", cl::cat(category), cl::value_desc("a.npy"),
      cl::desc(
          "The next argument; those that are empty or left out are random")};
  cl::list<std::string> outputs{"output", cl::cat(category),
                                cl::value_desc("y.npy"),
                                cl::desc("Where to write the next result")};
  cl::opt<int64_t> rows{
      "rows", cl::cat(category),
      cl::desc("Rows of random inputs (default: as in the files, else 7)")};
  cl::opt<bool> check{
      "check", cl::cat(category),
      cl::desc("Compare the results with an evaluation in f64")};
  cl::opt<double> tolerance{
      "tolerance", cl::cat(category),
      cl::desc(
          "The relative L2 error that --check allows (default: 8e-3 with bf16, "
          "1e-3 with f16, else 1e-5)")};
  cl::opt<bool> bench{"bench", cl::cat(category),
                      cl::desc("Print the median time of a call")};
  cl::opt<std::string> trace{"trace", cl::cat(category),
                             cl::value_desc("trace.json"),
                             cl::desc("Write a timeline of the GPU's blocks "
                                      "for Perfetto, and print a summary")};
  cl::opt<bool> tune{
      "tune", cl::cat(category),
      cl::desc("First time other plans on the GPU, and record those that win")};
  cl::list<int64_t> tuneRows{
      "tune-rows", cl::cat(category), cl::CommaSeparated,
      cl::value_desc("count,..."),
      cl::desc("The row counts to tune for (default: 19 from 1 to 4096)")};
  cl::opt<unsigned> tuneCandidates{
      "tune-candidates", cl::cat(category), cl::init(kDefaultTuning.candidates),
      cl::desc("The plans to try for each launch at each row count")};
  cl::opt<double> tuneMargin{
      "tune-margin", cl::cat(category), cl::init(kDefaultTuning.margin),
      cl::desc("The share of the time that other plans must save")};
  cl::opt<std::string> tuneReport{
      "tune-report", cl::cat(category), cl::value_desc("report.json"),
      cl::desc("Where to write every plan and its time")};
  cl::opt<bool> clearTuning{"clear-tuning", cl::cat(category),
                            cl::desc("First delete all tuning records")};
};

/// Opens the GPU that the options ask for, if any, and says which device runs.
std::unique_ptr<runtime::Device> chooseDevice(DeviceKind kind,
                                              const std::string &target = "") {
  std::string reason;
  if (kind != DeviceKind::Cpu) {
    try {
      auto gpu = std::make_unique<runtime::Device>(0);
      std::string code = chooseTarget(*gpu, target).chip;
      std::cout << "device: cuda (" << gpu->getName() << ", " << gpu->getChip()
                << (code == gpu->getChip() ? "" : ", code for " + code)
                << ")\n";
      return gpu;
    } catch (const Error &error) {
      if (kind == DeviceKind::Cuda || !target.empty())
        throw;
      // What follows a semicolon is advice for those who asked for the GPU.
      reason = llvm::StringRef(error.what()).split(';').first;
    }
  }
  std::cout << "device: cpu"
            << (reason.empty() ? "" : " (no usable GPU: " + reason + ")")
            << '\n';
  return nullptr;
}

bool check(const Options &options, const Program &program,
           std::span<const HostTensor> inputs,
           std::span<const HostTensor> results) {
  Reference reference = evaluateReference(program, inputs);
  double tolerance = options.tolerance.getNumOccurrences()
                         ? options.tolerance
                         : reference.tolerance;
  bool passed = true;
  for (size_t i = 0; i < results.size(); ++i) {
    double error = getRelativeError(results[i], reference.results[i]);
    bool isClose = error <= tolerance;
    std::cout << "check of result " << i << (isClose ? " passed" : " failed")
              << ": relative error " << std::scientific << std::setprecision(1)
              << error << ", tolerance " << tolerance << '\n';
    if (std::isnan(
            getRelativeError(reference.results[i], reference.results[i])))
      std::cout << "the evaluation in f64 is not finite either; give arguments "
                   "that suit the function with --input\n";
    passed &= isClose;
  }
  return passed;
}

/// Only the inputs that came from files are worth passing on.
void tune(const Options &options, const Program &program,
          const runtime::Device &gpu, std::span<HostTensor> inputs) {
  std::vector<QuantOptTensor> given;
  for (auto [path, input] : llvm::zip(options.inputs, inputs))
    given.push_back(
        path.empty() ? QuantOptTensor{}
                     : QuantOptTensor{input.bytes.data(), getView(input.type)});
  std::vector<int64_t> rows(options.tuneRows.begin(), options.tuneRows.end());
  std::string report =
      quant_opt::tune(program, gpu,
                      {.target = options.target.c_str(),
                       .rows = rows.data(),
                       .rowCount = rows.size(),
                       .candidates = options.tuneCandidates,
                       .margin = options.tuneMargin,
                       .arguments = {given.data(), given.size()},
                       .stream = nullptr,
                       .progress =
                           [](const char *line, void *) {
                             std::cout << line << '\n';
                             return true;
                           },
                       .context = nullptr});
  if (!options.tuneReport.empty())
    runtime::writeFile(options.tuneReport.getValue(), {report});
}

bool runFile(const Options &options) {
  if (!options.tune &&
      (!options.tuneRows.empty() || !options.tuneReport.empty() ||
       options.tuneCandidates.getNumOccurrences() ||
       options.tuneMargin.getNumOccurrences()))
    throw Error(QuantOptErrorArgument,
                "expected --tune with the options that adjust it");
  if (options.clearTuning)
    Records::clear();
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(options.file);
  if (!buffer)
    throw Error(QuantOptErrorArgument, options.file.getValue(), ": ",
                buffer.getError().message());
  llvm::StringRef text = (*buffer)->getBuffer();

  std::optional<Program> program;
  std::unique_ptr<runtime::Device> gpu;
  std::unique_ptr<runtime::Executable> executable;
  if (runtime::hasModuleMagic(arrayRefFromStringRef(text))) {
    if (options.device == DeviceKind::Cpu || options.check ||
        !options.target.empty())
      throw Error(QuantOptErrorArgument,
                  "expected IR for --device=cpu, --check or --target, got a "
                  "compiled module");
    runtime::Module module = runtime::deserialize(arrayRefFromStringRef(text));
    gpu = chooseDevice(DeviceKind::Cuda);
    executable = runtime::loadOnGpu(module, options.function, *gpu);
  } else {
    program.emplace(text.str(), options.file, options.function);
    gpu = chooseDevice(options.device, options.target);
    executable = gpu ? program->compileForGpu(*gpu, options.target)
                     : program->compileForCpu();
  }

  if ((options.tune || !options.trace.empty()) && (!program || !gpu))
    throw Error(QuantOptErrorArgument,
                "expected IR and a GPU for --tune or --trace");

  runtime::Function function = executable->getFunction();
  if (options.outputs.size() > function.run.results.size())
    throw Error(QuantOptErrorArgument, "expected at most ",
                function.run.results.size(), " --output files, got ",
                options.outputs.size());
  std::vector<HostTensor> inputs = makeInputs(
      function.arguments,
      program ? findMeanings(*program) : guessMeanings(function),
      {options.inputs.begin(), options.inputs.end()},
      options.rows.getNumOccurrences() ? std::optional<int64_t>(options.rows)
                                       : std::nullopt);

  if (options.tune && program) {
    tune(options, *program, *gpu, inputs);
    executable = program->compileForGpu(*gpu, options.target);
  }
  std::vector<HostTensor> results =
      Workload(*executable, gpu.get(), inputs).evaluate();
  for (size_t i = 0; i < results.size(); ++i) {
    std::cout << "result " << i << " of @" << function.name << ": "
              << getView(results[i].type) << '\n';
    if (i < options.outputs.size() && !options.outputs[i].empty())
      writeNpy(options.outputs[i], results[i]);
  }
  if (options.check && program && !check(options, *program, inputs, results))
    return false;
  if (options.bench) {
    double time = measureMedianTime(*executable, gpu.get(), inputs);
    std::cout << "median time: " << std::fixed << std::setprecision(2) << time
              << " us\n";
  }
  if (!options.trace.empty() && program) {
    runtime::Trace trace;
    traceCalls(*executable,
               *program->compileForGpu(*gpu, options.target, /*trace=*/true),
               *gpu, inputs, trace);
    runtime::writeFile(options.trace.getValue(), {trace.getJson()});
    std::cout << trace.getSummary();
  }
  return true;
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Runs a function on the CPU or a GPU\n");
  std::cout << std::unitbuf;
  try {
    return runFile(options) ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const Error &error) {
    // Diagnostics bring their own location and severity.
    bool isBare = !llvm::StringRef(error.what()).contains("error: ");
    std::cerr << (isBare ? "error: " : "") << error.what() << '\n';
  } catch (const std::bad_alloc &) {
    std::cerr << "error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  return EXIT_FAILURE;
}
