// RUN: quant-opt %s --split-input-file --verify-diagnostics --quant-cpu-outline-tasks | FileCheck %s

// CHECK-LABEL: func @tasks
// CHECK:         %[[CONTEXT:.*]] = llvm.alloca
// CHECK:         llvm.store %{{.*}}, %[[CONTEXT]]
// CHECK:         %[[TASK:.*]] = llvm.mlir.addressof @quant_opt.task
// CHECK:         llvm.call @quant_opt.run_tasks(%[[TASK]], %[[CONTEXT]], %{{.*}})
// CHECK-NOT:     scf.forall
// CHECK:       llvm.func internal @quant_opt.task(%[[FIELDS:.*]]: !llvm.ptr, %[[NUMBER:.*]]: i64)
// CHECK:         llvm.load %[[FIELDS]]
// CHECK:         %[[ONE:.*]] = arith.constant 1.0
// CHECK:         %[[INDEX:.*]] = builtin.unrealized_conversion_cast %[[NUMBER]]
// CHECK:         %[[AT:.*]] = arith.muli %[[INDEX]], %c8
// CHECK:         memref.store %[[ONE]], %{{.*}}[%[[AT]]]
func.func @tasks(%y: memref<?xf32>, %end: index) {
  %one = arith.constant 1.0 : f32
  scf.forall (%i) = (0) to (%end) step (8) {
    memref.store %one, %y[%i] : memref<?xf32>
  }
  return
}

// -----

func.func @two_dimensions() {
  // expected-error @+1 {{expected one outermost loop on buffers, from 0 by a constant step}}
  scf.forall (%i, %j) in (2, 2) {
  }
  return
}
