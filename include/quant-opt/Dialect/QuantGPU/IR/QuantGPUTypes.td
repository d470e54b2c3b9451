//===- QuantGPUTypes.td - Shared memory as values ----------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUTYPES_TD
#define QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUTYPES_TD

include "mlir/IR/AttrTypeBase.td"

def QuantGPU_Dialect : Dialect {
  let name = "quant_gpu";
  let cppNamespace = "::quant_opt::kernel";
  let summary = "The body of a quantized matmul's kernel";
  let description = [{
    These ops live in a `gpu.launch`. The kernel computes the transposed
    product: weights are the tensor core's A operand, and the input's rows are
    its narrow dimension. A warp's fragments have one layout whether it
    multiplies alone or in a warpgroup, so they are plain per-lane vectors and
    nothing infers or converts layouts.

    Lane `4 * g + t` holds, of one record and one group of eight rows:

    | Vector | Holds |
    |---|---|
    | weights, `4x2` | `[r][e]`: column `2g + r % 2`, k `2t + e + 8 * (r / 2)` |
    | input, `2x2` | `[r][e]`: row `g`, k `2t + e + 8r` |
    | sums, `4` | `[i]`: column `2g + i / 2`, row `2t + i % 2` |

    Positions and counts are `i32`, as shared-memory addresses are.
  }];
  let useDefaultTypePrinterParser = 1;
  let dependentDialects = ["::quant_opt::ext::QuantExtDialect"];
  let extraClassDeclaration = [{
    /// On a launch or a kernel: the schedule that it was generated from.
    static constexpr llvm::StringLiteral kScheduleAttr = "quant_gpu.schedule";
    /// On a launch or a kernel: K, N, the weights' bytes, and the rows or -1.
    static constexpr llvm::StringLiteral kProblemAttr = "quant_gpu.problem";
  }];
}

class QuantGPU_Type<string name, string typeMnemonic>
    : TypeDef<QuantGPU_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def QuantGPU_Tile : QuantGPU_Type<"Tile", "tile"> {
  let summary = "tile in shared memory";
  let description = [{
    Row-major, unless `swizzled`. A swizzled matrix is cut into panels 128 bytes
    wide, stored one after the other. In line `i` of the whole, 16-byte piece
    `j` is at `j ^ (i % 8)`, so eight rows never share a bank.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType, "bool":$swizzled);
  let assemblyFormat = "`<` custom<Tile>($shape, $elementType, $swizzled) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kLineBytes = 128;

    int64_t getElementBytes() const {
      return getElementType().getIntOrFloatBitWidth() / 8;
    }
    int64_t getPanelWidth() const { return kLineBytes / getElementBytes(); }
    int64_t getBytes() const;
    bool holdsScales() const { return getElementType().isF32(); }
  }];
}

def QuantGPU_Ring : QuantGPU_Type<"Ring", "ring"> {
  let summary = "ring of tiles";
  let parameters = (ins "unsigned":$stages, "TileType":$tile);
  let assemblyFormat = "`<` $stages `of` $tile `>`";
  let genVerifyDecl = 1;
}

def QuantGPU_TensorMemory : QuantGPU_Type<"TensorMemory", "tensor_memory"> {
  let summary = "tensor memory";
}

def QuantGPU_Mailbox : QuantGPU_Type<"Mailbox", "mailbox"> {
  let summary = "mailbox for partial sums";
  let parameters = (ins "unsigned":$slots);
  let assemblyFormat = "`<` $slots `>`";
  let genVerifyDecl = 1;
}

#endif // QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUTYPES_TD
