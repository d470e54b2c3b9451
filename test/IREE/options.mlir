// RUN: not quant-opt %s --quant-to-iree 2>&1 | FileCheck %s --check-prefix=FLAG
// RUN: not quant-opt %s --allow-unregistered-dialect --quant-to-iree=chip=sm_70 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CHIP
// RUN: quant-opt %project/examples/linear.mlir --quant-to-nvvm=chip=sm_90a-plain \
// RUN:   | FileCheck %s --implicit-check-not=tensor_map --implicit-check-not=griddepcontrol

// FLAG: error: expected --allow-unregistered-dialect
// CHIP: error: expected a target of sm_80, {{.*}}, got 'sm_70'
// CHECK: gpu.module @matmul{{.*}}chip = "sm_90a"
