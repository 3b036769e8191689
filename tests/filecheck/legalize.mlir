// RUN: ascdsl opt %s -p legalize | filecheck %s

// Integers of any size are ordered exactly, and never through f32.
// CHECK-LABEL: title="order"
// CHECK:      %[[LARGER:.*]] = tensor.maximum %i, %j : i32[N] (line=3)
// CHECK-NEXT: %y = tensor.eq %[[LARGER]], %j : bool[N] (line=3)
// CHECK-NEXT: %[[SMALLER:.*]] = tensor.minimum %i, %j
// CHECK-NEXT: %[[NOT_BELOW:.*]] = tensor.eq %[[SMALLER]], %j
// CHECK-NEXT: %z = tensor.not %[[NOT_BELOW]]
flow.kernel (title="order") {
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  %Z = flow.tensor : bool[N] (title="z", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %y = tensor.le %i, %j : bool[N] (line=3)
  %z = tensor.lt %i, %j : bool[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// Those that f32 holds exactly are compared and reduced as floats.
// CHECK-LABEL: title="small"
// CHECK:      %[[A:.*]] = tensor.cast %i : f32[N]
// CHECK-NEXT: %[[B:.*]] = tensor.cast %seven : f32
// CHECK-NEXT: %y = tensor.lt %[[A]], %[[B]]
// CHECK-NEXT: %[[MOST:.*]] = tensor.reduce %[[A]] : f32[1] (function="max"
// CHECK-NEXT: %z = tensor.cast %[[MOST]] : i32[1]
flow.kernel (title="small") {
  %X = flow.tensor : i16[N] (title="x")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  %Z = flow.tensor : i32[1] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : i16[N]
  %i = tensor.cast %x : i32[N]
  %seven = tensor.constant : i32 (value=7)
  %y = tensor.lt %i, %seven : bool[N]
  %z = tensor.reduce %i : i32[1] (function="max", axes=[0])
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// Equality and reductions of any others stay as they are.
// CHECK-LABEL: title="large"
// CHECK:      %y = tensor.eq %i, %j
// CHECK-NEXT: %z = tensor.reduce %i : i32[1] (function="max"
flow.kernel (title="large") {
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  %Z = flow.tensor : i32[1] (title="z", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %y = tensor.eq %i, %j : bool[N]
  %z = tensor.reduce %i : i32[1] (function="max", axes=[0])
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// A narrow integer is tested as it is stored.
// CHECK-LABEL: title="is_zero"
// CHECK:      %[[NONZERO:.*]] = tensor.cast %x : bool[N]
// CHECK-NEXT: %y = tensor.not %[[NONZERO]]
flow.kernel (title="is_zero") {
  %X = flow.tensor : u8[N] (title="x")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : u8[N]
  %i = tensor.cast %x : i32[N]
  %zero = tensor.constant : i32 (value=0)
  %y = tensor.eq %i, %zero : bool[N]
  tensor.write %Y, %y
}

// CHECK-LABEL: title="select_integers"
// CHECK:      %[[TRUTH:.*]] = tensor.cast %c : i32[N]
// CHECK-NEXT: %[[GAP:.*]] = tensor.sub %i, %j
// CHECK-NEXT: %[[STEP:.*]] = tensor.mul %[[TRUTH]], %[[GAP]]
// CHECK-NEXT: %y = tensor.add %[[STEP]], %j
flow.kernel (title="select_integers") {
  %C = flow.tensor : bool[N] (title="c")
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  %c = tensor.read %C : bool[N]
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %y = tensor.where %c, %i, %j : i32[N]
  tensor.write %Y, %y
}

// CHECK-LABEL: title="select_bools"
// CHECK:      %[[THEN:.*]] = tensor.and %c, %a
// CHECK-NEXT: %[[NOT:.*]] = tensor.not %c
// CHECK-NEXT: %[[ELSE:.*]] = tensor.and %[[NOT]], %b
// CHECK-NEXT: %y = tensor.or %[[THEN]], %[[ELSE]]
flow.kernel (title="select_bools") {
  %C = flow.tensor : bool[N] (title="c")
  %A = flow.tensor : bool[N] (title="a")
  %B = flow.tensor : bool[N] (title="b")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  flow.parameter (var="N")
  %c = tensor.read %C : bool[N]
  %a = tensor.read %A : bool[N]
  %b = tensor.read %B : bool[N]
  %y = tensor.where %c, %a, %b : bool[N]
  tensor.write %Y, %y
}

// CHECK-LABEL: title="magnitude"
// CHECK:      %[[NEGATED:.*]] = tensor.mul %i
// CHECK-NEXT: %y = tensor.maximum %i, %[[NEGATED]]
flow.kernel (title="magnitude") {
  %I = flow.tensor : i32[N] (title="i")
  %Y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %y = tensor.abs %i : i32[N]
  tensor.write %Y, %y
}

// A power of two divides by a shift.
// CHECK-LABEL: title="power_of_two"
// CHECK:      %[[THREE:.*]] = tensor.constant : i32 (value=3)
// CHECK-NEXT: %y = tensor.shift_right %i, %[[THREE]]
flow.kernel (title="power_of_two") {
  %I = flow.tensor : i32[N] (title="i")
  %Y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %eight = tensor.constant : i32 (value=8)
  %y = tensor.floor_div %i, %eight : i32[N]
  tensor.write %Y, %y
}

// Any other divisor gives an estimate, whose exact remainder is divided again.
// CHECK-LABEL: title="divided"
// CHECK:      %inverse = tensor.div
// CHECK:      %estimate = tensor.cast
// CHECK:      %rest = tensor.sub %i,
// CHECK:      tensor.cast %rest : f32[N]
// CHECK:      %rounded_up = tensor.shift_right
// CHECK:      %y = tensor.add {{.*}}, %rounded_up
flow.kernel (title="divided") {
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %y = tensor.floor_div %i, %j : i32[N]
  tensor.write %Y, %y
}

// An index that divides an iota exactly is a view of a shorter one.
// CHECK-LABEL: title="repeated"
// CHECK:      tensor.iota : i32[N]
// CHECK:      tensor.broadcast {{.*}} : i32[N, 4]
// CHECK-NEXT: %row = tensor.reshape
flow.kernel (title="repeated") {
  %T = flow.tensor : f32[N] (title="t")
  %Y = flow.tensor : f32[4*N] (title="y", role="out")
  flow.parameter (var="N")
  %t = tensor.read %T : f32[N]
  %all = tensor.iota : i32[4*N]
  %four = tensor.constant : i32 (value=4)
  %row = tensor.floor_div %all, %four : i32[4*N]
  %y = tensor.take %t, %row : f32[4*N] (fill=0.0)
  tensor.write %Y, %y
}

// A shift by a tensor is a product with a power of two.
// CHECK-LABEL: title="bits"
// CHECK:      %left = tensor.mul %i,
// CHECK:      %scale = tensor.bitcast
// CHECK:      %right = tensor.add
// CHECK-NEXT: %[[ANY:.*]] = tensor.or %left, %right
// CHECK-NEXT: %[[BOTH:.*]] = tensor.and %left, %right
// CHECK-NEXT: %y = tensor.sub %[[ANY]], %[[BOTH]]
flow.kernel (title="bits") {
  %I = flow.tensor : i32[N] (title="i")
  %J = flow.tensor : i32[N] (title="j")
  %Y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %j = tensor.read %J : i32[N]
  %left = tensor.shift_left %i, %j : i32[N]
  %right = tensor.shift_right %i, %j : i32[N]
  %y = tensor.xor %left, %right : i32[N]
  tensor.write %Y, %y
}

// The bits of a word are reversed before they are read.
// CHECK-LABEL: title="top_first"
// CHECK-COUNT-5: tensor.or
// CHECK-NEXT: %y = tensor.unpack_bits
// CHECK-NOT:  msb_first
flow.kernel (title="top_first") {
  %I = flow.tensor : i32[N] (title="i")
  %Y = flow.tensor : bool[32*N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %y = tensor.unpack_bits %i : bool[32*N] (msb_first=true)
  tensor.write %Y, %y
}

// The chip has all of these for floats.
// CHECK-LABEL: title="floats"
// CHECK:      %size = tensor.abs %x
// CHECK-NEXT: %c = tensor.lt %size, %w
// CHECK-NEXT: %y = tensor.where %c, %x, %w
flow.kernel (title="floats") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %size = tensor.abs %x : f32[N]
  %c = tensor.lt %size, %w : bool[N]
  %y = tensor.where %c, %x, %w : f32[N]
  tensor.write %Y, %y
}
