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
