// RUN: ascdsl opt %s -p decompose | filecheck %s

// The scheduler streams long rows by finding these forms.
// CHECK-LABEL: title="softmax"
// CHECK:      %row_max = tensor.reduce %v : f32[M, 1] (function="max", axes=[1], line=4)
// CHECK-NEXT: %shifted = tensor.sub %v, %row_max
// CHECK-NEXT: %exps = tensor.exp %shifted
// CHECK-NEXT: %row_sum = tensor.reduce %exps : f32[M, 1] (function="sum", axes=[1], line=4)
// CHECK-NEXT: %p = tensor.div %exps, %row_sum : f32[M, N] (line=4)
flow.kernel (title="softmax") {
  %x = flow.tensor : f32[M, N] (title="x", role="inout")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %p = tensor.softmax %v : f32[M, N] (axes=[1], line=4)
  tensor.write %x, %p
}

// CHECK-LABEL: title="variance"
// CHECK:      %row_sum = tensor.reduce %v
// CHECK-NEXT: %[[COUNT:.*]] = tensor.constant : f32 (value=to_real(N))
// CHECK-NEXT: %row_mean = tensor.div %row_sum, %[[COUNT]]
// CHECK-NEXT: %centred = tensor.sub %v, %row_mean
// CHECK-NEXT: %squares = tensor.mul %centred, %centred
// CHECK-NEXT: %[[SUM:.*]] = tensor.reduce %squares
// CHECK-NEXT: %spread = tensor.div %[[SUM]], %[[COUNT]]
flow.kernel (title="variance") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %spread = tensor.reduce %v : f32[1] (function="var", axes=[0])
  tensor.write %x, %spread
}

// A product with a sigmoid is one division.
// CHECK-LABEL: title="gate"
// CHECK:      tensor.exp
// CHECK:      %[[BELOW:.*]] = tensor.add
// CHECK-NEXT: %gated = tensor.div %v, %[[BELOW]]
// CHECK-NEXT: tensor.write
flow.kernel (title="gate") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %s = tensor.sigmoid %v : f32[N]
  %gated = tensor.mul %v, %s : f32[N]
  tensor.write %x, %gated
}

// Integers are ordered exactly, and never through f32.
// CHECK-LABEL: title="integers"
// CHECK:      %[[LARGER:.*]] = tensor.maximum %v, %i : i32[N]
// CHECK-NEXT: %below = tensor.eq %[[LARGER]], %i : bool[N]
// CHECK-NOT:  f32
flow.kernel (title="integers") {
  %x = flow.tensor : i32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : i32[N]
  %i = tensor.iota : i32[N]
  %below = tensor.le %v, %i : bool[N]
  %least = tensor.where %below, %v, %i : i32[N]
  tensor.write %x, %least
}
