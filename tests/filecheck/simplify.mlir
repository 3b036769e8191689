// RUN: ascdsl opt %s -p simplify | filecheck %s

// Equal ops merge, unused ones go, and the host works on constants.
// CHECK-LABEL: title="shared"
// CHECK:      %v = tensor.read
// CHECK-NEXT: %root = tensor.constant : f32 (value=fsqrt(round_f32(s)))
// CHECK-NEXT: %a = tensor.mul %v, %root
// CHECK-NEXT: %sum = tensor.add %a, %a
// CHECK-NEXT: tensor.write %x, %sum
flow.kernel (title="shared") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="s", kind="f32")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %unused = tensor.exp %v : f32[N]
  %s = tensor.constant : f32 (value=s)
  %root = tensor.sqrt %s : f32
  %a = tensor.mul %v, %root : f32[N]
  %b = tensor.mul %root, %v : f32[N]
  %sum = tensor.add %a, %b : f32[N]
  tensor.write %x, %sum
}

// A root is never so small that its reciprocal overflows. A sum or a scalar may be.
// CHECK-LABEL: title="divisions"
// CHECK:      %inverse_root = tensor.div %{{.*}}, %root : f32[M, 1]
// CHECK-NEXT: %a = tensor.mul %v, %inverse_root
// CHECK-NEXT: %b = tensor.div %a, %sum
// CHECK:      %c = tensor.div %b, %s
// CHECK-NEXT: %[[QUARTER:.*]] = tensor.constant : f32 (value=0.25)
// CHECK-NEXT: %d = tensor.mul %c, %[[QUARTER]]
flow.kernel (title="divisions") {
  %x = flow.tensor : f32[M, N] (title="x", role="inout")
  flow.parameter (var="s", kind="f32")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %sum = tensor.reduce %v : f32[M, 1] (function="sum", axes=[1])
  %root = tensor.sqrt %sum : f32[M, 1]
  %a = tensor.div %v, %root : f32[M, N]
  %b = tensor.div %a, %sum : f32[M, N]
  %s = tensor.constant : f32 (value=s)
  %c = tensor.div %b, %s : f32[M, N]
  %four = tensor.constant : f32 (value=4.0)
  %d = tensor.div %c, %four : f32[M, N]
  tensor.write %x, %d
}

// `x * 4 * 0.5` overflows where `x * 2` does not, and `x * 0` keeps a NaN.
// CHECK-LABEL: title="special_values"
// CHECK:      %a = tensor.mul %v, %four
// CHECK-NEXT: %b = tensor.mul %a, %half
// CHECK-NEXT: %c = tensor.add %b, %v
// CHECK-NEXT: %d = tensor.mul %c, %zero
// CHECK-NEXT: tensor.write %x, %d
flow.kernel (title="special_values") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %zero = tensor.constant : f32 (value=0.0)
  %half = tensor.constant : f32 (value=0.5)
  %four = tensor.constant : f32 (value=4.0)
  %a = tensor.mul %v, %four : f32[N]
  %b = tensor.mul %a, %half : f32[N]
  %c = tensor.add %b, %v : f32[N]
  %d = tensor.mul %c, %zero : f32[N]
  %e = tensor.add %d, %zero : f32[N]
  tensor.write %x, %e
}

// Widening before a cast goes, a rounding stays, and saturation does the work of an upper limit.
// CHECK-LABEL: title="casts"
// CHECK:      %rounded = tensor.cast %v : bf16[N]
// CHECK-NEXT: %back = tensor.cast %rounded : f32[N]
// CHECK:      %above = tensor.maximum %back, %low
// CHECK-NEXT: %q = tensor.cast %above : i8[N]
flow.kernel (title="casts") {
  %x = flow.tensor : i16[N] (title="x")
  %y = flow.tensor : i8[N] (title="y", role="out")
  flow.parameter (var="N")
  %v = tensor.read %x : i16[N]
  %wide = tensor.cast %v : i32[N]
  %real = tensor.cast %wide : f32[N]
  %rounded = tensor.cast %real : bf16[N]
  %back = tensor.cast %rounded : f32[N]
  %low = tensor.constant : f32 (value=-127.0)
  %high = tensor.constant : f32 (value=127.0)
  %above = tensor.maximum %back, %low : f32[N]
  %clamped = tensor.minimum %above, %high : f32[N]
  %q = tensor.cast %clamped : i8[N]
  tensor.write %y, %q
}
