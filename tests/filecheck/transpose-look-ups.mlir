// RUN: ascdsl opt %s -p transpose-look-ups | filecheck %s

// Down the columns, both operands are transposed, and so is the result.
// CHECK-LABEL: title="columns"
// CHECK:      %[[TABLE:.*]] = tensor.transpose %table : f32[N, M] (order=[1, 0], kept="result")
// CHECK-NEXT: %[[INDEX:.*]] = tensor.transpose %index : i32[N, 5] (order=[1, 0], kept="result")
// CHECK-NEXT: %[[FOUND:.*]] = tensor.take_along %[[TABLE]], %[[INDEX]] : f32[N, 5] (axis=1
// CHECK-NEXT: tensor.transpose %[[FOUND]] : f32[5, N] (order=[1, 0], kept="input")
flow.kernel (title="columns") {
  %x = flow.tensor : f32[M, N] (title="x")
  %i = flow.tensor : i32[5, N] (title="i")
  %y = flow.tensor : f32[5, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %table = tensor.read %x : f32[M, N]
  %index = tensor.read %i : i32[5, N]
  %found = tensor.take_along %table, %index : f32[5, N] (axis=0, fill=0.0)
  tensor.write %y, %found
}

// A tile can hold a short axis for many columns.
// CHECK-LABEL: title="short"
// CHECK-NOT:  tensor.transpose
flow.kernel (title="short") {
  %x = flow.tensor : f32[16, N] (title="x")
  %i = flow.tensor : i32[5, N] (title="i")
  %y = flow.tensor : f32[5, N] (title="y", role="out")
  flow.parameter (var="N")
  %table = tensor.read %x : f32[16, N]
  %index = tensor.read %i : i32[5, N]
  %found = tensor.take_along %table, %index : f32[5, N] (axis=0, fill=0.0)
  tensor.write %y, %found
}

// The values and the positions of a sort share one transposed operand.
// CHECK-LABEL: title="sort_down_columns"
// CHECK:      %[[ROWS:.*]] = tensor.transpose {{.*}} : f32[7, 9]
// CHECK-NEXT: tensor.sort %[[ROWS]] : f32[7, 9] (axis=1
// CHECK:      tensor.sort %[[ROWS]] : i32[7, 9] (axis=1
flow.kernel (title="sort_down_columns") {
  %x = flow.tensor : f32[9, 7] (title="x")
  %y = flow.tensor : f32[9, 7] (title="y", role="out")
  %i = flow.tensor : i32[9, 7] (title="i", role="out")
  %a = tensor.read %x : f32[9, 7]
  %values = tensor.sort %a : f32[9, 7] (axis=0)
  %order = tensor.sort %a : i32[9, 7] (axis=0, gives="positions")
  tensor.write %y, %values
  tensor.write %i, %order
}
