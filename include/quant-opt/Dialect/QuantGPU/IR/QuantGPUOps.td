//===- QuantGPUOps.td - Kernel ops -------------------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUOPS_TD
#define QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUOPS_TD

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.td"
include "quant-opt/Dialect/QuantGPU/IR/QuantGPUTypes.td"

class QuantGPU_Op<string mnemonic, list<Trait> traits = []>
    : Op<QuantGPU_Dialect, mnemonic, traits # [QuantExt_LimitedSizes]>;

class QuantGPU_Count<int least, int most>
    : ConfinedAttr<I32Attr, [IntMinValue<least>, IntMaxValue<most>]>;
defvar Warps = QuantGPU_Count<1, 32>;
defvar Row = QuantGPU_Count<0, 255>;
defvar SharedOffset = OptionalAttr<QuantGPU_Count<0, 16777216>>;

/// Orders memory accesses, so nothing moves across it.
defvar Synchronizes = MemoryEffects<[MemRead, MemWrite]>;

class QuantGPU_Vector<list<int> shape, list<Type> types>
    : Type<And<[FixedVectorOfAnyRank<types>.predicate,
                CPred<"::llvm::cast<::mlir::VectorType>($_self).getShape()"
                      ".equals({" # !interleave(shape, ", ") # "})">]>,
           !interleave(shape, "x") # " " # FixedVectorOfAnyRank<types>.summary,
           "::mlir::VectorType">;

class BuildableVector<int size, Type type, string name>
    : QuantGPU_Vector<[size], [type]>,
      BuildableType<"::mlir::VectorType::get(" # size # ", $_builder.get" # name # "Type())">;

def QuantGPU_WeightFragment : QuantGPU_Vector<[4, 2], [F16, BF16]>;
def QuantGPU_InputFragment : QuantGPU_Vector<[2, 2], [F16, BF16]>;
def QuantGPU_SumFragment : QuantGPU_Vector<[4], [F32]>;
def QuantGPU_Sums : FixedVectorOfAnyRank<[F32]>;
def QuantGPU_Products : FixedVectorOfAnyRank<[F32, I32]>;

//===----------------------------------------------------------------------===//
// What a whole block does
//===----------------------------------------------------------------------===//

/// The operands and attributes of a copy from global to shared memory.
defvar CopyArguments = (ins Arg<AnyMemRef, "", [MemRead]>:$source,
                            Variadic<I32>:$offsets, UnitAttr:$zero_fill,
                            UnitAttr:$invariant, UnitAttr:$read_once);
defvar CopyFormat = [{
  $source `[` $offsets `]` (`zero_fill` $zero_fill^)?
  (`invariant` $invariant^)? (`read_once` $read_once^)?
}];

def QuantGPU_StageOp : QuantGPU_Op<"stage"> {
  let summary = "Copies a tile from global to shared memory";
  let description = [{
    With `zero_fill` the source is a matrix, and what lies outside it reads as
    zero. A matrix of f32 is transposed, and its last row and column repeat.
    Otherwise the source is records: past the end of the first axis its
    last entry repeats, and past the end of the second the tile is undefined.
    With `multicast`, both blocks of the cluster ask for the same tiles.

    No kernel still in flight writes an `invariant` source. A `read_once` source
    should not displace other data from the cache. Up to `stages` iterations of
    the surrounding loops may be copied ahead.

    ```mlir
    %tile = quant_gpu.stage %x[%row, %k] zero_fill stages 4
        : memref<?x4096xf16> -> <8x128xf16, swizzled>
    ```
  }];
  let arguments = !con(CopyArguments,
                       (ins QuantGPU_Count<1, 1024>:$stages,
                            UnitAttr:$multicast));
  let results = (outs QuantGPU_Tile:$tile);
  let assemblyFormat = CopyFormat # [{
    (`multicast` $multicast^)? `stages` $stages attr-dict `:` type($source) `->` type($tile)
  }];
  let hasVerifier = 1;
}

def QuantGPU_ContractOp : QuantGPU_Op<"contract", [
    AllTypesMatch<["sums", "result"]>]> {
  let summary = "Adds one step's product to the block's sums";
  let description = [{
    Warp `w` multiplies chunk `w / warps_n` of K, for the records from
    `w % warps_n * records`. Its sums are indexed by record and row group.
    An 8-bit input may have `scales`, one for each chunk and row.

    ```mlir
    %next = quant_gpu.contract %x, %w, %sums record(#record) schedule(#schedule)
        : <8x128xf16, swizzled>, <1x8x268xi32>, vector<2x1x4xf32>
    ```
  }];
  let arguments = (ins Arg<QuantGPU_Tile, "", [MemRead]>:$input,
                       Arg<QuantGPU_Tile, "", [MemRead]>:$records,
                       QuantGPU_Sums:$sums,
                       Arg<Optional<QuantGPU_Tile>, "", [MemRead]>:$scales,
                       QuantExt_RecordAttr:$record,
                       QuantExt_ScheduleAttr:$schedule);
  let results = (outs QuantGPU_Sums:$result);
  let assemblyFormat = [{
    $input `,` $records `,` $sums (`scales` `(` $scales^ `:` type($scales) `)`)?
    `record` `(` $record `)` `schedule` `(` $schedule `)`
    attr-dict `:` type($input) `,` type($records) `,` type($sums)
  }];
  let hasVerifier = 1;
}

def QuantGPU_SegmentOp : QuantGPU_Op<"segment"> {
  let summary = "Limits the matmul that follows to some of its tile's steps";
  let description = [{
    The steps before `first` fall to the `helpers` blocks before this one, or to
    as many pairs. The block that has the tile's last step adds their sums to
    its own, and runs the epilogue.

    ```mlir
    quant_gpu.segment %first to %end after %helpers
    ```
  }];
  let arguments = (ins I32:$first, I32:$end, I32:$helpers);
  let assemblyFormat = "$first `to` $end `after` $helpers attr-dict";
}

def QuantGPU_ReduceOp : QuantGPU_Op<"reduce", [
    Synchronizes, NoTerminator, SingleBlock]> {
  let summary = "Adds up partial sums, and hands each total to the epilogue";
  let description = [{
    The order of addition, over the cluster's blocks and their warps, is fixed.
    The region runs once for each row and even column of the tile, with the
    totals of that column and the next. It must not read what it writes.

    ```mlir
    quant_gpu.reduce %sums schedule(#schedule) : vector<2x1x4xf32> {
    ^bb0(%row: i32, %column: i32, %totals: vector<2xf32>):
    }
    ```
  }];
  let arguments = (ins QuantGPU_Sums:$sums, QuantExt_ScheduleAttr:$schedule);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $sums `schedule` `(` $schedule `)` attr-dict `:` type($sums) $epilogue
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// What one warp does
//===----------------------------------------------------------------------===//

def QuantGPU_WarpIdOp : QuantGPU_Op<"warp_id", [Pure]> {
  let summary = "The warp's number in its block, known to be uniform";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def QuantGPU_PinOp : QuantGPU_Op<"pin", [
    Synchronizes, AllTypesMatch<["value", "result"]>]> {
  let summary = "Passes a value on, and keeps what depends on it below";
  let description = [{
    Hoisting cheap arithmetic out of a loop can cost more registers than the
    loop has to spare.
  }];
  let arguments = (ins I32:$value);
  let results = (outs I32:$result);
  let assemblyFormat = "$value attr-dict";
}

def QuantGPU_StoreIfOp : QuantGPU_Op<"store_if"> {
  let summary = "Stores 16, 32 or 64 bits to global memory, without a branch";
  let description = [{
    LLVM would sink all that computes the value into the branch, where nothing
    hides its latency. The address is a multiple of the value's size.

    ```mlir
    quant_gpu.store_if %inside, %pair, %y[%row, %column] : vector<2xf16>, memref<?x64xf16>
    ```
  }];
  let arguments = (ins I1:$condition,
                       FixedVectorOfRankAndType<[1], [AnySignlessInteger, AnyFloat]>:$value,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$buffer,
                       Variadic<Index>:$indices);
  let assemblyFormat = [{
    $condition `,` $value `,` $buffer `[` $indices `]` attr-dict
    `:` type($value) `,` type($buffer)
  }];
  let extraClassDeclaration = [{
    static int64_t getBits(mlir::VectorType type) {
      return type.getNumElements() * type.getElementTypeBitWidth();
    }
    static bool canStore(mlir::VectorType type) {
      return type.getElementTypeBitWidth() >= 16 &&
             llvm::is_contained({16, 32, 64}, getBits(type));
    }
  }];
  let hasVerifier = 1;
}

def QuantGPU_LoadRecordOp : QuantGPU_Op<"load_record"> {
  let summary = "Loads part of a record";
  let description = [{
    Each lane gives its own `byte`, a multiple of the result's size or of 16.

    ```mlir
    %words = quant_gpu.load_record %w[%chunk, %record] byte %offset
        : <1x8x268xi32> -> vector<4xi32>
    ```
  }];
  let arguments = (ins Arg<QuantGPU_Tile, "", [MemRead]>:$tile, I32:$chunk,
                       I32:$record, I32:$byte);
  let results = (outs FixedVectorOfRankAndType<[1], [AnySignlessInteger]>:$result);
  let assemblyFormat = [{
    $tile `[` $chunk `,` $record `]` `byte` $byte attr-dict
    `:` type($tile) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QuantGPU_LoadFragmentsOp : QuantGPU_Op<"load_fragments", [
    AllTypesMatch<["first", "second"]>]> {
  let summary = "Loads two input fragments: 8 rows by 32 of K";
  let description = [{
    `row` is a multiple of 8, and `k` of 32. In a tile of fewer than 8 rows the
    last one repeats.

    ```mlir
    %b0, %b1 = quant_gpu.load_fragments %x[0, %k]
        : <8x128xf16, swizzled> -> vector<2x2xf16>
    ```
  }];
  let arguments = (ins Arg<QuantGPU_Tile, "", [MemRead]>:$tile, Row:$row,
                       I32:$k);
  let results = (outs QuantGPU_InputFragment:$first,
                      QuantGPU_InputFragment:$second);
  let assemblyFormat = [{
    $tile `[` $row `,` $k `]` attr-dict `:` type($tile) `->` type($first)
  }];
  let hasVerifier = 1;
}

def QuantGPU_LoadScalesOp : QuantGPU_Op<"load_scales"> {
  let summary = "Loads the input's scales for a lane's two rows of eight";
  let description = [{
    ```mlir
    %pair = quant_gpu.load_scales %scales[%chunk, 8] : <1x64xf32>
    ```
  }];
  let arguments = (ins Arg<QuantGPU_Tile, "", [MemRead]>:$tile, I32:$chunk,
                       Row:$row);
  let results = (outs BuildableVector<2, F32, "F32">:$result);
  let assemblyFormat = "$tile `[` $chunk `,` $row `]` attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def QuantGPU_DecodeOp : QuantGPU_Op<"decode", [Pure]> {
  let summary = "Turns two codes into floats, exactly and without conversion";
  let description = [{
    The codes start at bit `shift` of each half of `word`. Each becomes
    `bias + value * 2^unit`, with a bias that follows from the types and the
    unit. It is 0 for float codes, whose unit is fixed, and for integers whose
    unit makes them subnormal. `column` says which of a lane's two columns
    they belong to: the second may lie higher in the mantissa, and save a shift.
    FP4 codes are spread over their half, and `shift / 4` is their number.

    ```mlir
    %pair = quant_gpu.decode ui4 in %word shift 4 column 1 unit 0 : vector<2xf16>
    ```
  }];
  let arguments = (ins I32:$word, TypeAttr:$code,
                       QuantGPU_Count<0, 15>:$shift,
                       QuantGPU_Count<0, 1>:$column,
                       SI32Attr:$unit);
  let results = (outs QuantGPU_Vector<[2], [F16, BF16]>:$result);
  let assemblyFormat = [{
    $code `in` $word `shift` $shift `column` $column `unit` $unit attr-dict
    `:` type($result)
  }];
  let hasVerifier = 1;
}

def QuantGPU_WidenOp : QuantGPU_Op<"widen", [Pure]> {
  let summary = "Turns two f8E4M3FN into f16";
  let arguments = (ins I16:$bytes);
  let results = (outs BuildableVector<2, F16, "F16">:$result);
  let assemblyFormat = "$bytes attr-dict";
}

def QuantGPU_DistanceOp : QuantGPU_Op<"distance", [Pure, Commutative]> {
  let summary = "The absolute differences of four unsigned bytes";
  let arguments = (ins I32:$first, I32:$second);
  let results = (outs I32:$result);
  let assemblyFormat = "$first `,` $second attr-dict";
}

def QuantGPU_MergeBitsOp : QuantGPU_Op<"merge_bits", [Pure]> {
  let summary = "Takes the bits of `mask` from `inside`, and the others from `outside`";
  let description = [{
    It is one instruction, which upstream's optimizer would make two of.
  }];
  let arguments = (ins I32:$inside, I32:$outside, I32Attr:$mask);
  let results = (outs I32:$result);
  let assemblyFormat = "$inside `,` $outside `mask` $mask attr-dict";
}

def QuantGPU_MmaOp : QuantGPU_Op<"mma", [
    Pure, AllTypesMatch<["sums", "result"]>,
    AllElementTypesMatch<["weights", "input"]>]> {
  let summary = "Multiplies 16 columns by 16 of K by 8 rows";
  let description = [{
    ```mlir
    %next = quant_gpu.mma %a, %b, %sums
        : vector<4x2xf16>, vector<2x2xf16>, vector<4xf32>
    ```
  }];
  let arguments = (ins QuantGPU_WeightFragment:$weights,
                       QuantGPU_InputFragment:$input,
                       QuantGPU_SumFragment:$sums);
  let results = (outs QuantGPU_SumFragment:$result);
  let assemblyFormat = [{
    $weights `,` $input `,` $sums attr-dict
    `:` type($weights) `,` type($input) `,` type($sums)
  }];
}

def QuantGPU_ScaledMmaOp : QuantGPU_Op<"scaled_mma", [
    Pure, AllTypesMatch<["sums", "result"]>]> {
  let summary = "Multiplies 16 columns by 64 of K by 8 rows, in scaled FP4";
  let description = [{
    Word `r` of lane `4 * g + t` holds eight codes from k `8 * t`: of the weights'
    line `g + 8 * (r % 2)` and 32 further for `r / 2`, and of the input's row `g`
    and 32 further for `r`. The lane's scales are those of line `g + 8 * (t % 2)`
    and of row `g`, for a whole panel if they are E8M0; `half` says which half.

    ```mlir
    %next = quant_gpu.scaled_mma %a, %b, %sums scales f8E4M3FN %sa, %sb half 0
        : vector<4xi32>, vector<2xi32>, vector<4xf32>
    ```
  }];
  let arguments = (ins QuantGPU_Vector<[4], [I32]>:$weights, QuantGPU_Vector<[2], [I32]>:$input,
                       QuantGPU_SumFragment:$sums,
                       TypeAttrOf<AnyTypeOf<[F8E4M3FN, F8E8M0FNU]>>:$scale,
                       I32:$weight_scales, I32:$input_scales,
                       QuantGPU_Count<0, 1>:$half);
  let results = (outs QuantGPU_SumFragment:$result);
  let assemblyFormat = [{
    $weights `,` $input `,` $sums `scales` $scale $weight_scales `,` $input_scales
    `half` $half attr-dict `:` type($weights) `,` type($input) `,` type($sums)
  }];
}

def QuantGPU_WarpgroupMmaOp : QuantGPU_Op<"warpgroup_mma", [
    Synchronizes, AllTypesMatch<["sums", "result"]>]> {
  let summary = "Multiplies a batch of fragments by all rows of a tile";
  let description = [{
    Four warps run it together, each with its own weights. Fragment `i` meets
    the input at `k + 16 * i`; the batch covers one panel. If `async`, the tile
    is in use until `mma_wait` says otherwise, and only another batch or that
    wait may take the result.

    ```mlir
    %next = quant_gpu.warpgroup_mma async %a, %x[%k], %sums
        : vector<4x4x2xf16>, <32x128xf16, swizzled>, vector<4x4xf32>
    ```
  }];
  let arguments = (ins QuantGPU_Vector<[4, 4, 2], [F16, BF16]>:$weights,
                       QuantGPU_Tile:$tile, I32:$k, QuantGPU_Sums:$sums,
                       UnitAttr:$async);
  let results = (outs QuantGPU_Sums:$result);
  let assemblyFormat = [{
    (`async` $async^)? $weights `,` $tile `[` $k `]` `,` $sums attr-dict
    `:` type($weights) `,` type($tile) `,` type($sums)
  }];
  let hasVerifier = 1;
}

def QuantGPU_NarrowMmaOp : QuantGPU_Op<"narrow_mma", [Synchronizes]> {
  let summary = "Multiplies 64 of K in 8 bits by all rows of a tile";
  let description = [{
    As an `async` `warpgroup_mma`, in the tile's type and with four weights in each
    word. Without `sums` it starts from 0. Integers give sums of i32.

    ```mlir
    %products = quant_gpu.narrow_mma %a, %x[%k]
        : <32x128xf8E4M3FN, swizzled> -> vector<4x4xf32>
    ```
  }];
  let arguments = (ins BuildableVector<8, I32, "I32">:$weights, QuantGPU_Tile:$tile,
                       I32:$k, Optional<QuantGPU_Products>:$sums);
  let results = (outs QuantGPU_Products:$result);
  let assemblyFormat = [{
    $weights `,` $tile `[` $k `]` (`sums` `(` $sums^ `:` type($sums) `)`)? attr-dict
    `:` type($tile) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QuantGPU_MmaWaitOp : QuantGPU_Op<"mma_wait", [
    Synchronizes, RangedTypesMatchWith<"results are the sums", "sums", "results",
                                       "llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Waits until at most `pending` batches are in flight";
  let description = [{
    The sums of finished batches pass through, which keeps their readers below.

    ```mlir
    %done = quant_gpu.mma_wait 0, %sums : vector<1x4x4xf32>
    ```
  }];
  let arguments = (ins QuantGPU_Count<0, 7>:$pending, Variadic<QuantGPU_Products>:$sums);
  let results = (outs Variadic<QuantGPU_Products>:$results);
  let assemblyFormat = "$pending (`,` $sums^ `:` type($sums))? attr-dict";
}

//===----------------------------------------------------------------------===//
// Roles, and the rings between them
//===----------------------------------------------------------------------===//

def QuantGPU_SpecializeOp : QuantGPU_Op<"specialize", [
    Synchronizes, NoTerminator, SingleBlock]> {
  let summary = "Gives each warp a role";
  let description = [{
    The first `warps` warps run the first region, and one more warp runs each of
    the others. With `registers`, consumers and producers get that many each.
    Rings and mailboxes that were created above are ready inside.

    ```mlir
    quant_gpu.specialize warps 8 registers [232, 40] {
    } producers {
    }, {
    }
    ```
  }];
  let arguments = (ins Warps:$warps,
      OptionalAttr<ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<2>]>>:$registers);
  let regions = (region SizedRegion<1>:$consumers,
                        VariadicRegion<SizedRegion<1>>:$producers);
  let assemblyFormat = [{
    `warps` $warps (`registers` $registers^)? attr-dict-with-keyword
    $consumers `producers` $producers
  }];
}

/// Where the data and its barriers lie in shared memory, once that is planned.
defvar Placement = (ins SharedOffset:$offset,
                        SharedOffset:$barriers);
defvar PlacementFormat = "(`at` $offset^)? (`barriers` $barriers^)?";

def QuantGPU_RingCreateOp : QuantGPU_Op<"ring.create"> {
  let summary = "Makes a ring from one producer to `warps` consumers";
  let description = [{
    Steps count from 0. Each is put once, then got and released by every
    consumer. Slots and phases appear only when the ring is lowered.
    With `multicast`, the producers of the cluster's two blocks each put half of
    every tile into both.

    ```mlir
    %ring = quant_gpu.ring.create warps 8 : <4 of <1x8x268xi32>>
    ```
  }];
  let arguments = !con((ins Warps:$warps, UnitAttr:$multicast), Placement);
  let results = (outs Res<QuantGPU_Ring, "", [MemAlloc]>:$ring);
  let assemblyFormat = !strconcat("`warps` $warps (`multicast` $multicast^)? ",
                                  PlacementFormat,
                                  " attr-dict `:` type($ring)");
}

def QuantGPU_RingPutOp : QuantGPU_Op<"ring.put", [Synchronizes]> {
  let summary = "Waits for a free slot, and starts a copy as `stage` does";
  let description = [{
    ```mlir
    quant_gpu.ring.put %ring[%step], %records[%chunk, %first, %c0] invariant
        : <4 of <1x8x268xi32>>, memref<32x256x268xi32>
    ```
  }];
  let arguments = !con((ins QuantGPU_Ring:$ring, I32:$step), CopyArguments);
  let assemblyFormat = !strconcat(
      "$ring `[` $step `]` `,`", CopyFormat,
      "attr-dict `:` type($ring) `,` type($source)");
  let hasVerifier = 1;
}

def QuantGPU_RingGetOp : QuantGPU_Op<"ring.get", [
    Synchronizes, TypesMatchWith<"result is the ring's tile", "ring", "tile",
                                 "::llvm::cast<RingType>($_self).getTile()">]> {
  let summary = "Waits until a step's tile has arrived";
  let arguments = (ins QuantGPU_Ring:$ring, I32:$step);
  let results = (outs QuantGPU_Tile:$tile);
  let assemblyFormat = "$ring `[` $step `]` attr-dict `:` type($ring)";
}

def QuantGPU_RingReleaseOp : QuantGPU_Op<"ring.release", [Synchronizes]> {
  let summary = "Says that this warp has finished with a step's tile";
  let description = [{
    It does nothing if `condition` is false. A branch around it would make ptxas
    serialize the batches that are in flight. `after_mma` defers it until the
    warp's multiplications in tensor memory have ended.
  }];
  let arguments = (ins QuantGPU_Ring:$ring, I32:$step, Optional<I1>:$condition,
                       UnitAttr:$after_mma);
  let assemblyFormat = [{
    $ring `[` $step `]` (`if` $condition^)? (`after_mma` $after_mma^)?
    attr-dict `:` type($ring)
  }];
}

def QuantGPU_TensorMapOp : QuantGPU_Op<"tensor_map", [Pure]> {
  let summary = "Describes a matrix to the copy engine, on the host";
  let description = [{
    The result is a kernel argument, passed by value. It views the matrix as
    panels, so that one copy brings a whole `tile`.

    ```mlir
    %map = quant_gpu.tensor_map %x : memref<?x4096xf16>
        for !quant_gpu.tile<8x128xf16, swizzled> -> !llvm.ptr
    ```
  }];
  let arguments = (ins MemRefRankOf<[F16, BF16, F8E4M3FN, I8], [2]>:$source,
                       TypeAttrOf<QuantGPU_Tile>:$tile);
  let results = (outs LLVM_AnyPointer:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `for` $tile `->` qualified(type($result))";
}

//===----------------------------------------------------------------------===//
// Partial sums on their way to their owner
//===----------------------------------------------------------------------===//

def QuantGPU_MailboxCreateOp : QuantGPU_Op<"mailbox.create"> {
  let summary = "Makes one mailbox in each block of the cluster";
  let description = [{
    A slot holds one lane's four sums. A mailbox is used once, by the first
    `warps` warps: open, send, wait, read. One that is `over_rings` shares their
    memory, and opens only when every block has drained them.

    ```mlir
    %box = quant_gpu.mailbox.create warps 8 cluster 2 : <512>
    ```
  }];
  let arguments = !con((ins Warps:$warps, QuantGPU_Count<1, 16>:$cluster,
                            UnitAttr:$over_rings), Placement);
  let results = (outs Res<QuantGPU_Mailbox, "", [MemAlloc]>:$mailbox);
  let assemblyFormat = !strconcat(
      "`warps` $warps `cluster` $cluster ", PlacementFormat,
      " (`over_rings` $over_rings^)? attr-dict `:` type($mailbox)");
}

def QuantGPU_MailboxOpenOp : QuantGPU_Op<"mailbox.open", [Synchronizes]> {
  let summary = "Waits until every block's mailbox can receive";
  let arguments = (ins QuantGPU_Mailbox:$mailbox);
  let assemblyFormat = "$mailbox attr-dict `:` type($mailbox)";
}

def QuantGPU_MailboxSendOp : QuantGPU_Op<"mailbox.send"> {
  let summary = "Writes a lane's sums to a slot of the block of that rank";
  let arguments = (ins Arg<QuantGPU_Mailbox, "", [MemWrite]>:$mailbox,
                       I32:$slot, I32:$rank, QuantGPU_SumFragment:$sums);
  let assemblyFormat = [{
    $mailbox `[` $slot `]` `rank` $rank `,` $sums attr-dict
    `:` type($mailbox) `,` type($sums)
  }];
}

def QuantGPU_MailboxWaitOp : QuantGPU_Op<"mailbox.wait", [Synchronizes]> {
  let summary = "Waits for the `count` slots that are sent to this block";
  let arguments = (ins QuantGPU_Mailbox:$mailbox, I32:$count);
  let assemblyFormat = "$mailbox `,` $count attr-dict `:` type($mailbox)";
}

def QuantGPU_MailboxReadOp : QuantGPU_Op<"mailbox.read"> {
  let summary = "Reads a slot of this block's mailbox";
  let arguments = (ins Arg<QuantGPU_Mailbox, "", [MemRead]>:$mailbox,
                       I32:$slot);
  let results = (outs QuantGPU_SumFragment:$sums);
  let assemblyFormat = [{
    $mailbox `[` $slot `]` attr-dict `:` type($mailbox) `->` type($sums)
  }];
}

def QuantGPU_FlagRaiseOp : QuantGPU_Op<"flag.raise", [Synchronizes]> {
  let summary = "Tells a warp of a later block that this warp's stores are done";
  let description = [{
    Flags need no clearing. A raised one holds a 64-bit number that depends on its
    address, and is lowered again before the kernel ends.

    ```mlir
    quant_gpu.flag.raise %flags[%slot] : memref<1056xi64>
    ```
  }];
  let arguments = (ins MemRefRankOf<[I64], [1]>:$flags, I32:$index);
  let assemblyFormat = "$flags `[` $index `]` attr-dict `:` type($flags)";
}

def QuantGPU_FlagTakeOp : QuantGPU_Op<"flag.take", [Synchronizes]> {
  let summary = "Waits for a flag, and lowers it";
  let arguments = (ins MemRefRankOf<[I64], [1]>:$flags, I32:$index);
  let assemblyFormat = "$flags `[` $index `]` attr-dict `:` type($flags)";
}

//===----------------------------------------------------------------------===//
// Shared memory that threads fill themselves
//===----------------------------------------------------------------------===//

def QuantGPU_ScratchOp : QuantGPU_Op<"scratch"> {
  let summary = "Takes bytes of the block's shared memory, for the whole kernel";
  let description = [{
    ```mlir
    %bytes = quant_gpu.scratch : memref<1024xi8, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins SharedOffset:$offset);
  let results = (outs Res<StaticShapeMemRefOf<[I8]>, "", [MemAlloc]>:$bytes);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` type($bytes)";
}

def QuantGPU_ViewTileOp : QuantGPU_Op<"view_tile", [Pure]> {
  let summary = "Reads scratch memory as a row of tiles, and picks one";
  let arguments = (ins StaticShapeMemRefOf<[I8]>:$bytes, I32:$number);
  let results = (outs QuantGPU_Tile:$tile);
  let assemblyFormat = "$bytes `[` $number `]` attr-dict `:` type($bytes) `->` type($tile)";
}

def QuantGPU_BarrierOp : QuantGPU_Op<"barrier", [Synchronizes]> {
  let summary = "Waits for the block's first `warps` warps, or 0 for this warp's lanes";
  let description = [{
    Barriers that can be in use at once need different numbers; 0 is the block's own.
  }];
  let arguments = (ins QuantGPU_Count<1, 15>:$number,
                       QuantGPU_Count<0, 32>:$warps);
  let assemblyFormat = "$number `warps` $warps attr-dict";
}

//===----------------------------------------------------------------------===//
// Sums in tensor memory
//===----------------------------------------------------------------------===//

def QuantGPU_TensorMemoryCreateOp : QuantGPU_Op<"tensor_memory.create"> {
  let summary = "Takes tensor memory for the sums of one pair of panels";
  let description = [{
    It is used once, by the first four warps: the first multiplies, and then all
    of them load.
  }];
  let arguments = (ins SharedOffset:$barriers);
  let results = (outs Res<QuantGPU_TensorMemory, "", [MemAlloc]>:$memory);
  let assemblyFormat = "(`barriers` $barriers^)? attr-dict `:` qualified(type($memory))";
}

def QuantGPU_TensorMemoryMmaOp : QuantGPU_Op<"tensor_memory.mma", [
    Synchronizes, AllTypesMatch<["input", "weights"]>]> {
  let summary = "Starts the product of two panels, and adds it to the earlier steps'";
  let description = [{
    Steps count from 0. Their scales take turns at eight places in tensor memory,
    so the eighth before this one must have ended.

    ```mlir
    quant_gpu.tensor_memory.mma %memory, %x, %w, %step record(#record)
        : <1x1x2304xi32>
    ```
  }];
  let arguments = (ins QuantGPU_TensorMemory:$memory, QuantGPU_Tile:$input,
                       QuantGPU_Tile:$weights, I32:$step, QuantExt_RecordAttr:$record);
  let assemblyFormat = [{
    $memory `,` $input `,` $weights `,` $step `record` `(` $record `)` attr-dict
    `:` type($input)
  }];
}

def QuantGPU_TensorMemoryLoadOp : QuantGPU_Op<"tensor_memory.load", [Synchronizes]> {
  let summary = "Waits for the sums, gives each warp its own, and frees the memory";
  let arguments = (ins QuantGPU_TensorMemory:$memory);
  let results = (outs QuantGPU_Vector<[2, 16, 4], [F32]>:$sums);
  let assemblyFormat = "$memory attr-dict `:` type($sums)";
}

//===----------------------------------------------------------------------===//
// Overlap with the neighbours in the stream
//===----------------------------------------------------------------------===//

def QuantGPU_StartSuccessorOp : QuantGPU_Op<"start_successor", [Synchronizes]> {
  let summary = "Lets the stream's next kernel start beside this one";
  let assemblyFormat = "attr-dict";
}

def QuantGPU_PrefetchOp : QuantGPU_Op<"prefetch"> {
  let summary = "Brings `bytes` bytes of a buffer into L2";
  let description = [{
    Both numbers are multiples of 16.

    ```mlir
    quant_gpu.prefetch %bias[%first] bytes %count : memref<4096xf16>
    ```
  }];
  let arguments = (ins AnyMemRef:$source, I32:$first, I32:$bytes);
  let assemblyFormat = "$source `[` $first `]` `bytes` $bytes attr-dict `:` type($source)";
}

def QuantGPU_AwaitPredecessorOp
    : QuantGPU_Op<"await_predecessor", [Synchronizes]> {
  let summary = "Waits until the previous kernel has ended, its writes visible";
  let assemblyFormat = "attr-dict";
}

#endif // QUANT_OPT_DIALECT_QUANTGPU_IR_QUANTGPUOPS_TD
