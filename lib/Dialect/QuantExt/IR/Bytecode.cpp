//===- Bytecode.cpp - The dialect's version in files ----------------------===//
//
// Attributes are stored as their text, and an op's properties by their position
// in the order of their names. So a new field with a default keeps old files
// readable. Any other change, such as one more attribute of an op, needs a new
// version, and code here or in the op's `readProperties` that upgrades.
//
//===----------------------------------------------------------------------===//

#include "quant-opt/Dialect/QuantExt/IR/QuantExt.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace quant_opt::ext;

static constexpr uint64_t kVersion = 1;

namespace {

struct Version : DialectVersion {
  explicit Version(uint64_t number) : number(number) {}
  uint64_t number;
};

struct Bytecode : BytecodeDialectInterface {
  explicit Bytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t number = 0;
    if (failed(reader.readVarInt(number)))
      return nullptr;
    if (number <= kVersion)
      return std::make_unique<Version>(number);
    reader.emitError("expected quant_ext bytecode of version ")
        << kVersion << " or earlier, got " << number;
    return nullptr;
  }
};

} // namespace

void QuantExtDialect::registerBytecode() { addInterfaces<Bytecode>(); }
