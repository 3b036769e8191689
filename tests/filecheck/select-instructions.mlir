// RUN: ascdsl opt %s -p select-instructions | filecheck %s

// CHECK-LABEL: title="scalars"
flow.kernel (title="scalars") {
  %x = flow.tensor : f32[64] (title="x", role="inout")
  flow.parameter (var="s", kind="f32")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[n] (strides=[1])
    %two = tile.constant : f32 (value=2.0)
    %s = tile.constant : f32 (value=s)

    // The table has an instruction for a function, with a scalar or without.
    // CHECK:      %root = tile.instruction %a : f32[n] (instruction="Sqrt")
    // CHECK-NEXT: %top = tile.instruction %root : f32[n] (instruction="Maxs", scalar=2.0)
    %root = tile.map %a : f32[n] (function="sqrt")
    %top = tile.map %two, %root : f32[n] (function="maximum")

    // CHECK-NEXT: %less = tile.instruction %top : f32[n] (instruction="Adds", scalar=-2.0)
    // CHECK-NEXT: %from_negated = tile.instruction %less : f32[n] (instruction="Muls", scalar=-1.0)
    // CHECK-NEXT: %from = tile.instruction %from_negated : f32[n] (instruction="Adds", scalar=2.0)
    %less = tile.map %top, %two : f32[n] (function="sub")
    %from = tile.map %two, %less : f32[n] (function="sub")

    // A true division has no scalar form, so the divisor goes on chip, as one number.
    // CHECK-NEXT: %half = tile.instruction %from : f32[n] (instruction="Muls", scalar=0.5)
    // CHECK-NEXT: [[TWO:%\w+]] = tile.instruction : f32 (instruction="Duplicate", scalar=2.0)
    // CHECK-NEXT: %exact = tile.instruction %half, [[TWO]] : f32[n] (instruction="Div")
    %half = tile.map %from, %two : f32[n] (function="div")
    %exact = tile.map %half, %two : f32[n] (function="true_div")

    // The reciprocal of a divisor that turns out subnormal is applied in two steps.
    // CHECK-NEXT: (instruction="Muls", scalar=fdiv(select(tiny_divisor, 5.421010862427522e-20, 1.0), round_f32(s)))
    // CHECK-NEXT: flow.if : f32[n] (condition=tiny_divisor)
    // CHECK-NEXT: (instruction="Muls", scalar=1.8446744073709552e+19)
    %scaled = tile.map %exact, %s : f32[n] (function="div")
    tile.store %x, %scaled (strides=[1])
  }
}

// CHECK-LABEL: title="axpy"
flow.kernel (title="axpy") {
  %x = flow.tensor : f32[64] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[n] (strides=[1])
    %three = tile.constant : f32 (value=3.0)

    // CHECK:      %e = tile.instruction %a : f32[n] (instruction="Exp")
    // CHECK-NEXT: %sum = tile.instruction %e, %a : f32[n] (instruction="Axpy", scalar=3.0)
    %e = tile.map %a : f32[n] (function="exp")
    %triple = tile.map %three, %a : f32[n] (function="mul")
    %sum = tile.map %triple, %e : f32[n] (function="add")

    // What is added to is needed again, so it cannot be overwritten.
    // CHECK-NEXT: (instruction="Muls", scalar=3.0)
    // CHECK-NEXT: (instruction="Add")
    %again = tile.map %sum, %three : f32[n] (function="mul")
    %total = tile.map %sum, %again : f32[n] (function="add")
    tile.store %x, %total (strides=[1])
  }
}

// CHECK-LABEL: title="integers"
flow.kernel (title="integers") {
  %x = flow.tensor : i32[64] (title="x", role="inout")
  flow.parameter (var="N")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %a = tile.load %x : i32[n] (strides=[1])
    %zero = tile.constant : i32 (value=0)
    %one = tile.constant : i32 (value=1)
    %n = tile.constant : i32 (value=N)

    // Constants are folded, adding 0 and casting to the same type do nothing, and a long shift empties a word.
    // CHECK:      %moved = tile.instruction %a : i32[n] (instruction="Adds", scalar=wrap32(N - 1))
    // CHECK-NEXT: %gone = tile.instruction %moved : i32[n] (instruction="ShiftLeft", scalar=32)
    // CHECK-NEXT: tile.store
    %last = tile.map %n, %one : i32 (function="sub")
    %same = tile.map %a, %zero : i32[n] (function="add")
    %still = tile.map %same : i32[n] (function="cast")
    %moved = tile.map %still, %last : i32[n] (function="add")
    %far = tile.constant : i32 (value=40)
    %gone = tile.map %moved, %far : i32[n] (function="shift_left")
    tile.store %x, %gone (strides=[1])
  }
}

// CHECK-LABEL: title="casts"
flow.kernel (title="casts") {
  %x = flow.tensor : u8[64] (title="x")
  %y = flow.tensor : i8[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %a = tile.load %x : u8[n] (strides=[1])

    // CHECK:      %wide_f16 = tile.instruction %a : f16[n] (instruction="Cast", mode="NONE")
    // CHECK-NEXT: %wide = tile.instruction %wide_f16 : f32[n] (instruction="Cast", mode="NONE")
    // CHECK-NEXT: %up = tile.instruction %wide : f32[n] (instruction="Cast", mode="CEIL")
    %wide = tile.map %a : f32[n] (function="cast")
    %up = tile.map %wide : f32[n] (function="ceil")

    // The cast does the rounding. Rounding to odd on the way leaves that as the only one.
    // CHECK:      %bytes_f16 = tile.instruction %root : f16[n] (instruction="Cast", mode="ODD")
    // CHECK-NEXT: %bytes = tile.instruction %bytes_f16 : i8[n] (instruction="Cast", mode="FLOOR")
    %root = tile.map %up : f32[n] (function="sqrt")
    %down = tile.map %root : f32[n] (function="floor")
    %bytes = tile.map %down : i8[n] (function="cast")
    tile.store %y, %bytes (strides=[1])
  }
}

// CHECK-LABEL: title="bools"
flow.kernel (title="bools") {
  %x = flow.tensor : f32[256] (title="x")
  %flags = flow.tensor : bool[256] (title="flags", role="inout")
  %bits = flow.tensor : u8[32] (title="bits")
  flow.task (title="t") {
    tile.axis (var="n", size=256, whole=true)
    flow.let (var="n", value=256)

    // CHECK:      tile.load %flags : u8[n]
    // CHECK-NEXT: f16[n] (instruction="Cast"
    // CHECK-NEXT: bool[n] (instruction="CompareScalar", scalar=0.0, mode="GT")
    %byte = tile.load %flags : bool[n] (strides=[1])

    // CHECK-NEXT: tile.load %bits : bool[n] (strides=[1], bits="lsb")
    // CHECK-NEXT: bool[n] (instruction="Duplicate", scalar=3855)
    // CHECK:      bool[n] (instruction="Duplicate", scalar=21845)
    %bit = tile.load %bits : bool[n] (strides=[1], bits="msb")

    // NaN is true, so this inverts "equal to 0".
    // CHECK:      tile.load %x
    // CHECK-NEXT: (instruction="CompareScalar", scalar=0.0, mode="EQ")
    // CHECK-NEXT: %nonzero = tile.instruction %nonzero_zeros : bool[n] (instruction="Not")
    // CHECK-NEXT: %small = tile.instruction %a : bool[n] (instruction="CompareScalar", scalar=1.0, mode="LE")
    %a = tile.load %x : f32[n] (strides=[1])
    %nonzero = tile.map %a : bool[n] (function="cast")
    %one = tile.constant : f32 (value=1.0)
    %small = tile.map %one, %a : bool[n] (function="ge")
    %either = tile.map %byte, %bit : bool[n] (function="or")
    %both = tile.map %nonzero, %small : bool[n] (function="and")

    // CHECK:      %all = tile.instruction %either, %both : bool[n] (instruction="And")
    // CHECK-NEXT: %ones = tile.instruction : f16[n] (instruction="Duplicate", scalar=1.0)
    // CHECK-NEXT: tile.instruction %all, %ones : f16[n] (instruction="SelectScalar", scalar=0.0)
    // CHECK-NEXT: u8[n] (instruction="Cast"
    // CHECK-NEXT: tile.store %flags
    %all = tile.map %either, %both : bool[n] (function="and")
    tile.store %flags, %all (strides=[1])
  }
}

// CHECK-LABEL: title="broadcasts"
flow.kernel (title="broadcasts") {
  %x = flow.tensor : f32[8, 64] (title="x", role="inout")
  %h = flow.tensor : f16[8, 64] (title="h", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=8, whole=true)
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="m", value=8)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[m, n] (strides=[64, 1])
    %r = tile.load %x : f32[m] (strides=[1])

    // Sub can repeat an operand by its strides. Compare and Select cannot.
    // CHECK:      %d = tile.instruction %a, %r : f32[m, n] (instruction="Sub")
    // CHECK-NEXT: [[R:%\w+]] = tile.map %r : f32[m, n] (function="broadcast")
    // CHECK-NEXT: %above = tile.instruction %d, [[R]] : bool[m, n] (instruction="Compare", mode="GT")
    // CHECK-NEXT: [[ONE:%\w+]] = tile.instruction : f32[m, n] (instruction="Duplicate", scalar=1.0)
    // CHECK-NEXT: %picked = tile.instruction %above, [[ONE]], %d : f32[m, n] (instruction="Select")
    %d = tile.map %a, %r : f32[m, n] (function="sub")
    %above = tile.map %d, %r : bool[m, n] (function="gt")
    %one = tile.constant : f32 (value=1.0)
    %picked = tile.map %above, %one, %d : f32[m, n] (function="where")
    tile.store %x, %picked (strides=[64, 1])

    // CHECK:      tile.load %h
    // CHECK-NEXT: f32[m] (instruction="Cast"
    // CHECK-NEXT: f32[m, n] (function="broadcast")
    // CHECK-NEXT: f16[m, n] (instruction="Cast"
    %narrow = tile.load %h : f16[m] (strides=[1])
    %rows = tile.map %narrow : f16[m, n] (function="broadcast")
    tile.store %h, %rows (strides=[64, 1])

    // CHECK:      [[STORED:%\w+]] = tile.instruction : f32 (instruction="Duplicate", scalar=1.0)
    // CHECK-NEXT: tile.store %x, [[STORED]]
    tile.store %x, %one
  }
}

// CHECK-LABEL: title="reductions"
// CHECK:      %total_partial = tile.reduce %a : f32[j, k] (function="sum")
// CHECK-NEXT: %total = tile.reduce %total_partial : f32 (function="sum")
flow.kernel (title="reductions") {
  %x = flow.tensor : f32[512] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="i", size=8)
    tile.axis (var="j", size=8)
    tile.axis (var="k", size=8)
    flow.let (var="i", value=8)
    flow.let (var="j", value=8)
    flow.let (var="k", value=8)
    %a = tile.load %x : f32[i, j, k] (strides=[64, 8, 1])
    %total = tile.reduce %a : f32 (function="sum")
    tile.store %x, %total
  }
}
