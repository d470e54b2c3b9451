//===- QuantExtAttrs.td - Formats and schedules ------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTATTRS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def QuantExt_Dialect : Dialect {
  let name = "quant_ext";
  let cppNamespace = "::quant_opt::ext";
  let summary = "Quantized layers on builtin tensors";
  let description = [{
    Weights appear as checkpoints store them, and an attribute says how to read
    them. There is no op per format, and no quantized element type: a weight is
    quantized when `dequantize` defines it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    /// Marks an argument that an initializer has computed. No kernel that is
    /// still in flight writes it.
    static constexpr llvm::StringLiteral kPreparedAttr = "quant_ext.prepared";
    /// On a function: the symbol of its initializer.
    static constexpr llvm::StringLiteral kInitializerAttr =
        "quant_ext.initializer";
    /// On an argument: its position in the function as first written.
    static constexpr llvm::StringLiteral kPositionAttr = "quant_ext.position";
    /// On a result: its dynamic sizes are the row count over this, rounded up.
    static constexpr llvm::StringLiteral kRowDivisorAttr = "quant_ext.row_divisor";
    /// On a function with native FP4 matmuls: the symbols of its portable twin,
    /// and of the function that tells whether the two kinds of kernel agree.
    static constexpr llvm::StringLiteral kPortableAttr = "quant_ext.portable";
    static constexpr llvm::StringLiteral kCheckAttr = "quant_ext.check";
    /// On a function with 8-bit matmuls: the symbol of its twin for few rows.
    static constexpr llvm::StringLiteral kFewRowsAttr = "quant_ext.few_rows";
    /// All that name a part of the function that has them.
    static constexpr std::array kPartAttrs = {kInitializerAttr, kPortableAttr, kCheckAttr,
                                              kFewRowsAttr};
    /// On a function and its twin for few rows: the fewest and the most rows that it will be given.
    static constexpr llvm::StringLiteral kRowsAttr = "quant_ext.rows";
    /// On a module: schedules that were short of registers, and are not to be chosen.
    static constexpr llvm::StringLiteral kAvoidAttr = "quant_ext.avoid";
    /// On neighbouring fused ops: those with the same number share a launch.
    static constexpr llvm::StringLiteral kLaunchAttr = "quant_ext.launch";
    /// On a linalg op: a promise that what it gathers for a point in one of this
    /// many equal parts of a row lies in the same row and part.
    static constexpr llvm::StringLiteral kSegmentsAttr = "quant_ext.segments";
    /// On a linalg op: the shape of the results that one thread had best compute.
    static constexpr llvm::StringLiteral kThreadTileAttr = "quant_ext.thread_tile";
    /// The same for the threads' tiles that neighbouring lanes had best take.
    static constexpr llvm::StringLiteral kWarpTileAttr = "quant_ext.warp_tile";

    void registerAttributes();
    void registerBytecode();
  }];
}

def QuantExt_LimitedSizes : NativeOpTrait<"LimitedSizes"> {
  let cppNamespace = "::quant_opt::ext";
}

class QuantExt_Attr<string name, string attrMnemonic>
    : AttrDef<QuantExt_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

class QuantExt_List<string default = ""> : ArrayRefParameter<"int64_t"> {
  let parser = "parseList($_parser)";
  let printer = "printList($_printer, $_self)";
  let comparator = "$_lhs.equals($_rhs)";
  let defaultValue = !if(!empty(default), ?, default);
}

class QuantExt_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::quant_opt::ext";
}

def QuantExt_Groups : QuantExt_Enum<"Groups", "kind of group index", [
    I32EnumCase<"None", 0, "none">, I32EnumCase<"Even", 1, "even">,
    I32EnumCase<"Uneven", 2, "uneven">]>;

def QuantExt_Global : QuantExt_Enum<"Global", "use of a global scale", [
    I32EnumCase<"None", 0, "none">, I32EnumCase<"Multiply", 1, "multiply">,
    I32EnumCase<"Divide", 2, "divide">]>;

def QuantExt_Ties : QuantExt_Enum<"Ties", "rounding of ties", [
    I32EnumCase<"Even", 0, "even">, I32EnumCase<"TowardZero", 1, "toward_zero">]>;
def QuantExt_TiesAttr
    : EnumAttr<QuantExt_Dialect, QuantExt_Ties, "ties">;

def QuantExt_Swizzle : QuantExt_Enum<"Swizzle", "layout of scales", [
    I32EnumCase<"Tiles", 0, "tiles">, I32EnumCase<"Columns", 1, "columns">]>;
def QuantExt_SwizzleAttr
    : EnumAttr<QuantExt_Dialect, QuantExt_Swizzle, "swizzle">;

def QuantExt_Activation : QuantExt_Enum<"Activation", "activation of a gate", [
    I32EnumCase<"Silu", 0, "silu">, I32EnumCase<"Gelu", 1, "gelu">,
    I32EnumCase<"GeluTanh", 2, "gelu_tanh">, I32EnumCase<"Sigmoid", 3, "sigmoid">]>;
def QuantExt_ActivationAttr
    : EnumAttr<QuantExt_Dialect, QuantExt_Activation, "activation">;

def QuantExt_PackingAttr : QuantExt_Attr<"Packing", "packing"> {
  let summary = "How codes lie in words";
  let description = [{
    The words along `axis` are one stream of bits, from the first word's lowest.
    Codes follow each other in it, and straddle words if their width does not
    divide a word's. Otherwise `order` may be given: lane `i` of each word then
    holds its code number `order[i]`. The last word may be partly used.
  }];
  let parameters = (ins "unsigned":$axis,
                        QuantExt_List<"::llvm::SmallVector<int64_t>()">:$order);
}

def QuantExt_FormatAttr : QuantExt_Attr<"Format", "format"> {
  let summary = "How a checkpoint stores a weight";
  let description = [{
    | Field | Meaning |
    |---|---|
    | `code` | `ui2`, `ui3`, `ui4`, `ui8`, `f4E2M1FN` or `f8E4M3FN` |
    | `block` | What shares a scale and a zero point; the last may be short |
    | `scale` | `f32`, `f16`, `bf16`, `f8E4M3FN` or `f8E8M0FNU` |
    | `zero_packing` | Zero points are stored, as codes are |
    | `zero_offset` | Is added to them, modulo the codes' range, or stands alone |
    | `zero` | Zero points are stored as floats of this type |
    | `groups` | An index gives each row's block: `even` or `uneven` |
    | `global` | One more f32 scale: `multiply` or `divide` |

    Only integer codes have zero points. A group index runs along the axis on
    which the block is longer than 1. `even` is a promise that each group but
    the last has exactly the block's length; with `uneven` there can be any
    number of groups, of any lengths.

    ```mlir
    #gptq_v1 = #quant_ext.format<code = ui4, packing = <axis = 0>,
        block = [128, 1], scale = f16, zero_packing = <axis = 1>, zero_offset = 1>
    #nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>,
        block = [1, 16], scale = f8E4M3FN, global = multiply>
    ```
  }];
  let parameters = (ins "::mlir::Type":$code, "PackingAttr":$packing,
      QuantExt_List<>:$block, "::mlir::FloatType":$scale,
      OptionalParameter<"PackingAttr">:$zero_packing,
      DefaultValuedParameter<"unsigned", "0">:$zero_offset,
      OptionalParameter<"::mlir::FloatType">:$zero,
      DefaultValuedParameter<"Groups", "Groups::None">:$groups,
      DefaultValuedParameter<"Global", "Global::None">:$global);
  let extraClassDeclaration = [{
    unsigned getBits() const { return getCode().getIntOrFloatBitWidth(); }
    /// The axis of the group index.
    unsigned getGroupAxis() const { return getBlock()[0] > 1 ? 0 : 1; }
    /// A code times its scale has few enough bits for any 16-bit float.
    bool isBlockScaled() const {
      return llvm::isa<mlir::Float4E2M1FNType>(getCode()) && getScale().getWidth() == 8;
    }
    FormatAttr withoutGlobal() const {
      return get(getContext(), getCode(), getPacking(), getBlock(), getScale(),
                 getZeroPacking(), getZeroOffset(), getZero(), getGroups(), Global::None);
    }
  }];
}

def QuantExt_RecordAttr : QuantExt_Attr<"Record", "record"> {
  let summary = "What a repacked weight's records hold";
  let description = [{
    A record is 16 columns by 128 rows of a weight, in 32-bit words: the codes
    in the order that the tensor cores take them, then a `scale` for each
    `group` rows of each column, then as many zero points of type `zeros`.
    Without `zeros` they all equal `zero`, and without `scale` the epilogue
    scales. The bits of FP4 codes are spread to suit f16 or, if `for_bf16`, that
    type. Records are private to one version of the compiler, and never stored.
  }];
  let parameters = (ins "::mlir::Type":$code, "unsigned":$group,
                        OptionalParameter<"::mlir::FloatType">:$scale,
                        OptionalParameter<"::mlir::Type">:$zeros,
                        DefaultValuedParameter<"unsigned", "0">:$zero,
                        DefaultValuedParameter<"bool", "false">:$for_bf16);
  let extraClassDeclaration = [{
    static constexpr int64_t kColumns = 16;
    static constexpr int64_t kDepth = 128;
    /// The depth of one fragment, and so the shortest group.
    static constexpr int64_t kMinGroup = 16;
    /// The rows or columns in a panel, which holds what eight records would.
    static constexpr int64_t kPanelLines = 128;

    /// The records of a plain weight of f16 or bf16.
    static RecordAttr getDense(mlir::Type type) {
      return get(type.getContext(), type, kDepth, nullptr, nullptr, 0, false);
    }

    unsigned getBits() const { return getCode().getIntOrFloatBitWidth(); }
    /// 0 for what the record does not hold.
    unsigned getScaleBits() const;
    unsigned getZeroBits() const;
    int64_t getGroups() const { return kDepth / getGroup(); }
    /// Where the scales and the zero points start, and the record ends.
    int64_t getScalesWord() const;
    int64_t getZerosWord() const;
    int64_t getWords() const;
    /// Whether the weights, less their scales, are exact in the 8-bit `input` type.
    bool canNarrowTo(mlir::Type input) const;
    /// The shape of the records of a `depth` by `columns` weight.
    llvm::SmallVector<int64_t> getShape(int64_t depth, int64_t columns) const;
    llvm::SmallVector<int64_t> getPanelsShape(int64_t depth, int64_t lines) const;
  }];
}

def QuantExt_Family : QuantExt_Enum<"Family", "kernel family", [
    I32EnumCase<"Stream", 0, "stream">, I32EnumCase<"Tile", 1, "tile">,
    I32EnumCase<"Panel", 2, "panel">]>;

def QuantExt_Scaling : QuantExt_Enum<"Scaling", "where scales apply", [
    I32EnumCase<"Fragment", 0, "fragment">, I32EnumCase<"Sum", 1, "sum">]>;

class QuantExt_Count<int default>
    : DefaultValuedParameter<"unsigned", !cast<string>(default)>;

def QuantExt_ScheduleAttr : QuantExt_Attr<"Schedule", "schedule"> {
  let summary = "Every choice that shapes a matmul's kernel";
  let description = [{
    A block computes a tile of `rows` by `16 * records * warps_n` results, and
    takes `128 * warps_k` of K in each step.

    | Field | Meaning |
    |---|---|
    | `family` | `stream`: warps multiply alone. `tile`: in groups of four. `panel`: FP4 by FP4 |
    | `records` | Records that each warp takes in a step |
    | `warps_n`, `warps_k` | Warps side by side along N and along K |
    | `split` | Blocks of a cluster, which share a tile and divide K |
    | `scaling` | Scale each `fragment` of weights, or each group's `sum`. In the tile family, `sum` is for an input of 8 bits |
    | `occupancy` | Blocks that must fit on an SM together |
    | `blocks` | Blocks to launch; 0 is one for each tile and split |
    | `band` | Row tiles that run before the next column tile |
    | `weight_stages`, `input_stages` | Ring depths; 0 is as many as fit |
    | `prologue` | Each block computes its input, in place of a kernel in front |
    | `epilogue` | Each block quantizes its tile, or does what else a kernel behind would |
    | `multicast` | Pairs of blocks take neighbouring tiles, and each fetches half of their input for both |
    | `balanced` | The last tiles are dealt step by step, so that all `blocks` end together |

    Blocks that divide K take one tile each, so more than `blocks` may run. With
    an occupancy of 1, no more run than there are tiles.
  }];
  let parameters = (ins EnumParameter<QuantExt_Family>:$family,
      "unsigned":$rows, "unsigned":$records, "unsigned":$warps_n,
      QuantExt_Count<1>:$warps_k, QuantExt_Count<1>:$split,
      EnumParameter<QuantExt_Scaling>:$scaling, QuantExt_Count<1>:$occupancy,
      QuantExt_Count<0>:$blocks,
      QuantExt_Count<1>:$band, QuantExt_Count<0>:$weight_stages,
      QuantExt_Count<0>:$input_stages,
      DefaultValuedParameter<"bool", "false">:$prologue,
      DefaultValuedParameter<"bool", "false">:$epilogue,
      DefaultValuedParameter<"bool", "false">:$multicast,
      DefaultValuedParameter<"bool", "false">:$balanced);
  let extraClassDeclaration = [{
    /// The warps that multiply.
    unsigned getWarps() const { return getWarpsN() * getWarpsK(); }
    unsigned getTileRecords() const { return getRecords() * getWarpsN(); }
    int64_t getTileColumns() const {
      return getTileRecords() * RecordAttr::kColumns;
    }
    int64_t getStepDepth() const { return getWarpsK() * RecordAttr::kDepth; }
    /// The tile's rows, in the tensor core's groups of eight.
    unsigned getRowGroups() const { return (getRows() + 7) / 8; }
    /// The partial sums that make up each result.
    unsigned getParts() const { return getWarpsK() * getSplit(); }
    /// Whether it is for an input of 8 bits.
    bool isNarrow() const {
      return getFamily() == Family::Tile && getScaling() == Scaling::Sum;
    }
    /// The blocks that fetch one input together.
    unsigned getSharers() const { return getMulticast() ? 2 : 1; }
    /// The most steps that a block takes for a tile.
    int64_t getSteps(int64_t depth) const {
      return llvm::divideCeilSigned(depth, getStepDepth() * getSplit());
    }
  }];
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTATTRS_TD
