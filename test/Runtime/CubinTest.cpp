//===- CubinTest.cpp - Images that the driver can read --------------------===//

#include "quant-opt/Runtime/Cubin.h"
#include "Sample.h"
#include "Scratch.h"
#include "quant-opt/Runtime/ModuleFormat.h"
#include "quant-opt/Runtime/Verify.h"

#include <elf.h>

using namespace quant_opt::runtime;

namespace {

struct Cubin : testing::Test {
  std::string getVerdict() const {
    return getError([&] { verify(module); });
  }

  std::string file = scratch::read(STORED "/linear-1.module");
  Module module = deserialize(std::vector<uint8_t>(file.begin(), file.end()));
  Launch &launch = module.functions.at(0).run.launches.back();
  Kernel &kernel = module.kernels.at(launch.kernel);
};

TEST_F(Cubin, DeclaresWhatItsLaunchPasses) {
  std::map<size_t, size_t> passed;
  for (const Parameter &parameter : launch.parameters)
    passed.emplace(passed.size(),
                   std::holds_alternative<TensorMap>(parameter) ? 128 : 8);
  EXPECT_EQ(inspect(kernel), passed);
}

TEST_F(Cubin, NeedsAllItsParameters) {
  launch.parameters.pop_back();
  EXPECT_EQ(getVerdict(),
            concatenate("invalid module: expected a launch to pass 128 bytes "
                        "as parameter ",
                        launch.parameters.size(), " of kernel ",
                        launch.kernel));
  launch.parameters.emplace_back(Buffer());
  EXPECT_NE(getVerdict(), "no error");
}

TEST_F(Cubin, IsRefusedWhereverItIsCut) {
  while (!kernel.cubin.empty()) {
    kernel.cubin.pop_back();
    ASSERT_FALSE(inspect(kernel)) << kernel.cubin.size();
  }
  EXPECT_EQ(getVerdict(),
            "invalid module: expected a whole cubin for the kernel " +
                kernel.name);
}

TEST_F(Cubin, HoldsItsSections) {
  const auto *header = reinterpret_cast<Elf64_Ehdr *>(kernel.cubin.data());
  auto *sections =
      reinterpret_cast<Elf64_Shdr *>(&kernel.cubin[header->e_shoff]);
  sections[header->e_shstrndx].sh_size = -uint64_t{1};
  EXPECT_FALSE(inspect(kernel));
}

TEST_F(Cubin, IsNoFatBinary) {
  kernel.cubin = {0x50, 0xed, 0x55, 0xba, 0};
  EXPECT_FALSE(inspect(kernel));
}

} // namespace
