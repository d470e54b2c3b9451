//===- QuantExtBase.td - What all ops share ----------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTBASE_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTBASE_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "quant-opt/Dialect/QuantExt/IR/QuantExtAttrs.td"

class QuantExt_Op<string mnemonic, list<Trait> traits = []>
    : Op<QuantExt_Dialect, mnemonic, traits # [QuantExt_LimitedSizes]> {
  let hasVerifier = 1;
}

class QuantExt_StaticMatrix<list<Type> types>
    : Type<And<[2DTensorOf<types>.predicate, HasStaticShapePred]>,
           "statically shaped " # 2DTensorOf<types>.summary,
           "::mlir::RankedTensorType">;

def QuantExt_Words : 2DTensorOf<[I8, I16, I32, F8E4M3FN]>;
def QuantExt_Floats : 2DTensorOf<[F16, BF16, F32]>;
def QuantExt_Scales : 2DTensorOf<[F16, BF16, F32, F8E4M3FN, F8E8M0FNU, I8]>;
def QuantExt_Zeros : 2DTensorOf<[I8, I16, I32, F16, BF16, F32]>;
def QuantExt_Indices : 1DTensorOf<[I32]>;
def QuantExt_Records : Type<And<[3DTensorOf<[I32]>.predicate, HasStaticShapePred]>,
                            "records", "::mlir::RankedTensorType">;

def QuantExt_Global0D : TensorRankOf<[F32], [0, 1]>;
def QuantExt_Bytes : AnyTypeOf<[I8, F8E4M3FN, F8E8M0FNU]>;

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTBASE_TD
