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

// Operands keep the order in which they first came.
// CHECK-LABEL: title="commuted"
// CHECK:      %a = tensor.add %w, %x
// CHECK-NEXT: %y = tensor.mul %a, %a
flow.kernel (title="commuted") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %a = tensor.add %w, %x : f32[N]
  %b = tensor.add %x, %w : f32[N]
  %y = tensor.mul %a, %b : f32[N]
  tensor.write %Y, %y
}

// The host has every function, wraps integers as the chip does, and looks through casts.
// CHECK-LABEL: title="host"
// CHECK:      %y = tensor.constant : f32 (value=ftanh(round_f32(s)))
// CHECK-NEXT: %z = tensor.constant : i32 (value=-2147483648)
// CHECK-NEXT: %u = tensor.constant : f32 (value=round_f32(round_f16(round_f32(s))))
flow.kernel (title="host") {
  %Y = flow.tensor : f32 (title="y", role="out")
  %Z = flow.tensor : i32 (title="z", role="out")
  %U = flow.tensor : f32 (title="u", role="out")
  flow.parameter (var="s", kind="f32")
  %s = tensor.constant : f32 (value=s)
  %y = tensor.tanh %s : f32
  %most = tensor.constant : i32 (value=2147483647)
  %one = tensor.constant : i32 (value=1)
  %z = tensor.add %most, %one : i32
  %half = tensor.cast %s : f16
  %u = tensor.cast %half : f32
  tensor.write %Y, %y
  tensor.write %Z, %z
  tensor.write %U, %u
}

// A constant's long parts get names.
// CHECK-LABEL: title="long_constant"
// CHECK:      flow.let (var="folded0", value=round_f32(
// CHECK-NEXT: %y = tensor.constant : f32 (value=fmul(folded0, folded0))
flow.kernel (title="long_constant") {
  %Y = flow.tensor : f32 (title="y", role="out")
  flow.parameter (var="s", kind="f32")
  %s = tensor.constant : f32 (value=s)
  %a = tensor.mul %s, %s : f32
  %b = tensor.mul %a, %a : f32
  %c = tensor.mul %b, %b : f32
  %y = tensor.mul %c, %c : f32
  tensor.write %Y, %y
}

// CHECK-LABEL: title="idempotent"
// CHECK:      %e = tensor.exp %x
// CHECK-NEXT: tensor.write %Y, %e
// CHECK-NEXT: tensor.write %Z, %b
flow.kernel (title="idempotent") {
  %X = flow.tensor : f32[N] (title="x")
  %B = flow.tensor : bool[N] (title="b")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : bool[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %b = tensor.read %B : bool[N]
  %e = tensor.exp %x : f32[N]
  %size = tensor.abs %e : f32[N]
  %y = tensor.maximum %size, %e : f32[N]
  %no = tensor.not %b : bool[N]
  %yes = tensor.not %no : bool[N]
  %true = tensor.constant : bool (value=1)
  %z = tensor.and %yes, %true : bool[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// A known condition and equal arms go. So does a `not`, unless the scalar would come first.
// CHECK-LABEL: title="where"
// CHECK:      %y = tensor.where %c, %x, %zero
// CHECK-NEXT: %z = tensor.where %not, %x, %zero
// CHECK-NEXT: tensor.write
flow.kernel (title="where") {
  %X = flow.tensor : f32[N] (title="x")
  %C = flow.tensor : bool[N] (title="c")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %c = tensor.read %C : bool[N]
  %zero = tensor.constant : f32 (value=0.0)
  %false = tensor.constant : bool (value=0)
  %not = tensor.not %c : bool[N]
  %a = tensor.where %false, %zero, %x : f32[N]
  %b = tensor.where %c, %a, %x : f32[N]
  %y = tensor.where %not, %zero, %b : f32[N]
  %z = tensor.where %not, %b, %zero : f32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// CHECK-LABEL: title="negations"
// CHECK:      %y = tensor.sub %x, %w
// CHECK-NEXT: %z = tensor.sub %w, %y
// CHECK-NEXT: tensor.write
flow.kernel (title="negations") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %minus = tensor.neg %w : f32[N]
  %y = tensor.add %minus, %x : f32[N]
  %d = tensor.sub %y, %w : f32[N]
  %z = tensor.neg %d : f32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// They become an Adds and an Axpy.
// CHECK-LABEL: title="subtractions"
// CHECK:      %[[MINUS:.*]] = tensor.constant : f32 (value=-3.0)
// CHECK-NEXT: %a = tensor.add %x, %[[MINUS]]
// CHECK-NEXT: %[[SCALED:.*]] = tensor.mul %w, %[[MINUS]]
// CHECK-NEXT: %y = tensor.add %a, %[[SCALED]]
flow.kernel (title="subtractions") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %three = tensor.constant : f32 (value=3.0)
  %a = tensor.sub %x, %three : f32[N]
  %b = tensor.mul %w, %three : f32[N]
  %y = tensor.sub %a, %b : f32[N]
  tensor.write %Y, %y
}

// CHECK-LABEL: title="factors"
// CHECK:      %[[BOTH:.*]] = tensor.constant : f32 (value=1.5)
// CHECK-NEXT: %y = tensor.mul %x, %[[BOTH]]
flow.kernel (title="factors") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %half = tensor.constant : f32 (value=0.5)
  %three = tensor.constant : f32 (value=3.0)
  %a = tensor.mul %x, %half : f32[N]
  %y = tensor.mul %a, %three : f32[N]
  tensor.write %Y, %y
}

// One that nothing shares is a division.
// CHECK-LABEL: title="reciprocal"
// CHECK:      %root = tensor.sqrt %w
// CHECK-NEXT: %y = tensor.div %x, %root
flow.kernel (title="reciprocal") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %one = tensor.constant : f32 (value=1.0)
  %root = tensor.sqrt %w : f32[N]
  %r = tensor.div %one, %root : f32[N]
  %y = tensor.mul %r, %x : f32[N]
  tensor.write %Y, %y
}

// Only a power of two has an exact reciprocal.
// CHECK-LABEL: title="true_division"
// CHECK:      %y = tensor.true_div %x, %three
// CHECK-NEXT: %[[EIGHTH:.*]] = tensor.constant : f32 (value=0.125)
// CHECK-NEXT: %z = tensor.mul %x, %[[EIGHTH]]
flow.kernel (title="true_division") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %three = tensor.constant : f32 (value=3.0)
  %eight = tensor.constant : f32 (value=8.0)
  %y = tensor.true_div %x, %three : f32[N]
  %z = tensor.true_div %x, %eight : f32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// Those that change nothing go, and two reshapes are one. A transpose of a square does change it.
// CHECK-LABEL: title="views"
// CHECK:      %x = tensor.read
// CHECK-NEXT: %t = tensor.transpose %x
// CHECK-NEXT: %y = tensor.reshape %t : f32[16]
// CHECK-NEXT: tensor.write
flow.kernel (title="views") {
  %X = flow.tensor : f32[4, 4] (title="x")
  %Y = flow.tensor : f32[16] (title="y", role="out")
  %x = tensor.read %X : f32[4, 4]
  %all = tensor.slice %x : f32[4, 4] (starts=[0, 0], steps=[1, 1])
  %bits = tensor.bitcast %all : i32[4, 4]
  %back = tensor.bitcast %bits : f32[4, 4]
  %t = tensor.transpose %back : f32[4, 4] (order=[1, 0])
  %wide = tensor.reshape %t : f32[2, 8]
  %y = tensor.reshape %wide : f32[16]
  tensor.write %Y, %y
}

// A whole number needs none, and a cast truncates by itself.
// CHECK-LABEL: title="roundings"
// CHECK:      %whole = tensor.rint %x
// CHECK-NEXT: %z = tensor.cast %w : i32[N]
// CHECK-NEXT: tensor.write %Y, %whole
flow.kernel (title="roundings") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : i32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %whole = tensor.rint %x : f32[N]
  %y = tensor.floor %whole : f32[N]
  %cut = tensor.trunc %w : f32[N]
  %z = tensor.cast %cut : i32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// `simplify` is also the name of a group, which starts with `legalize`.
// CHECK-LABEL: title="only_primitives"
// CHECK-NOT:  tensor.lt
// CHECK:      %y = tensor.not
flow.kernel (title="only_primitives") {
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %y = tensor.lt %i, %j : bool[N]
  tensor.write %Y, %y
}
