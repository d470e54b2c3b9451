//===- QuantExtOps.td - All ops on tensors -----------------*- tablegen -*-===//

#ifndef QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD
#define QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD

include "quant-opt/Dialect/QuantExt/IR/FormatOps.td"
include "quant-opt/Dialect/QuantExt/IR/FusedOps.td"
include "quant-opt/Dialect/QuantExt/IR/LayerOps.td"
include "quant-opt/Dialect/QuantExt/IR/LayoutOps.td"

#endif // QUANT_OPT_DIALECT_QUANTEXT_IR_QUANTEXTOPS_TD
