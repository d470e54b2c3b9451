//===- FusedOps.td - Ops that are one kernel each ----------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_FUSEDOPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_FUSEDOPS_TD

include "quant-opt/Dialect/QuantExt/IR/QuantExtBase.td"

class QuantExt_Shaped<list<Type> types, list<int> ranks>
    : AnyTypeOf<[TensorRankOf<types, ranks>, MemRefRankOf<types, ranks>], "",
                "::mlir::ShapedType">;

class QuantExt_FusedOp<string mnemonic, list<Trait> traits = []>
    : QuantExt_Op<mnemonic, !listconcat(traits, [
        DestinationStyleOpInterface, IsolatedFromAbove, SingleBlock,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>])>;

def QuantExt_FusedMatmulOp : QuantExt_FusedOp<"fused_matmul", [AttrSizedOperandSegments]> {
  let summary = "Decodes, multiplies, and runs an elementwise epilogue";
  let description = [{
    Multiplies `input` by the weight that `records` hold. The region turns each
    f32 sum into a result, given one element of each of the `extras`; `maps`
    finds those elements from the result's row and column. Two neighbouring
    extras whose maps have a third dimension give a single f32: the sum of their
    products along it.

    | Variant | Meaning |
    |---|---|
    | `paired` | Each result comes from two neighbouring columns' sums |
    | `diagonal` | Each 128 columns of results come from the same of the input |
    | An input of rank 3 | It and the weight are panels of FP4 |
    | An input of 8 bits | Its codes, signed if integers, come in the records' order, and may have `input_scales` for each row, or each 128 of one |

    ```mlir
    %y = quant_ext.fused_matmul #record
        ins(%x, %records : tensor<?x256xf16>, tensor<2x4x264xi32>)
        extras(%b : tensor<64xf32>) maps [affine_map<(m, n) -> (n)>]
        outs(%init : tensor<?x64xf16>) {
    ^bb0(%sum: f32, %bias: f32):
      %total = arith.addf %sum, %bias : f32
      %rounded = arith.truncf %total : f32 to f16
      quant_ext.yield %rounded : f16
    } -> tensor<?x64xf16>
    ```
  }];
  let arguments = (ins QuantExt_Shaped<[F16, BF16, F8E4M3FN, I8, I32], [2, 3]>:$input,
                       QuantExt_Shaped<[I32], [3]>:$records,
                       Optional<QuantExt_Shaped<[F32], [2]>>:$input_scales,
                       Variadic<AnyShaped>:$extras,
                       QuantExt_Shaped<[AnyFloat, AnySignlessInteger], [2]>:$init,
                       QuantExt_RecordAttr:$record, AffineMapArrayAttr:$maps,
                       OptionalAttr<QuantExt_ScheduleAttr>:$schedule,
                       UnitAttr:$paired, UnitAttr:$diagonal);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    (`paired` $paired^)? (`diagonal` $diagonal^)? $record (`schedule` $schedule^)? attr-dict
    `ins` `(` $input `,` $records `:` type($input) `,` type($records) `)`
    (`input_scales` `(` $input_scales^ `:` type($input_scales) `)`)?
    (`extras` `(` $extras^ `:` type($extras) `)`)? `maps` $maps
    `outs` `(` $init `:` type($init) `)` $epilogue (`->` type($result)^)?
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// K is a multiple of this, the elements in one line of shared memory.
    static constexpr int64_t kDepthMultiple = 64;

    mlir::MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
    bool hasPanels() { return getInput().getType().getRank() == 3; }

    bool isNarrow() { return getInput().getType().getElementTypeBitWidth() == 8; }
    bool hasGroupScales() {
      return getInputScales() && getInputScales().getType().getDimSize(1) != 1;
    }
    /// The length of each sum.
    int64_t getDepth();
    /// The sums that make up a result.
    int64_t getSums() { return getPaired() ? 2 : 1; }
    /// The results in each entry along the records' second axis.
    int64_t getRecordWidth() {
      return hasPanels() ? RecordAttr::kPanelLines : RecordAttr::kColumns / getSums();
    }
    /// The results in a row of the schedule's tile.
    int64_t getTileWidth() { return getScheduleAttr().getTileColumns() / getSums(); }

    /// What gives each of the epilogue's arguments after the sums.
    llvm::SmallVector<Extra> getExtraArguments();

    /// Copies the epilogue to `builder`'s position, and returns what it yields.
    mlir::Value inlineEpilogue(mlir::OpBuilder &builder,
                               mlir::ValueRange arguments);
  }];
}

def QuantExt_FusedGenericOp : QuantExt_FusedOp<"fused_generic", [AttrSizedOperandSegments]> {
  let summary = "Runs linalg ops with nothing in memory between them";
  let description = [{
    The region takes `inputs`, as tensors even where they are buffers, and yields
    what goes to `inits`. It holds linalg ops, views and scalars.

    With `segments`, each row of what its linalg ops compute falls into that many
    equal parts, and they read each other's results only in the same row and part.
    Without it there is one result, and only its op reduces.

    ```mlir
    %y = quant_ext.fused_generic ins(%x : tensor<?x64xf32>) outs(%init : tensor<?x64xf32>) {
    ^bb0(%in: tensor<?x64xf32>):
      %exp = linalg.exp ins(%in : tensor<?x64xf32>) outs(%in : tensor<?x64xf32>)
          -> tensor<?x64xf32>
      quant_ext.yield %exp : tensor<?x64xf32>
    } -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$inits,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$segments);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    (`segments` $segments^)? attr-dict (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $inits `:` type($inits) `)` $bodyRegion (`->` type($results)^)?
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::MutableOperandRange getDpsInitsMutable() { return getInitsMutable(); }
    mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def QuantExt_YieldOp : QuantExt_Op<"yield", [
    Pure, ReturnLike, Terminator, ParentOneOf<["FusedMatmulOp", "FusedGenericOp"]>]> {
  let summary = "Ends a fused op's region with its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 0;
}

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_FUSEDOPS_TD
