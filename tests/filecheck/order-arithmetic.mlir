// RUN: ascdsl opt %s -p order-arithmetic | filecheck %s

// Loads come first.
// CHECK-LABEL: title="loads_first"
// CHECK:      %v = tile.load
// CHECK-NEXT: %u = tile.load
// CHECK-NEXT: %e =
flow.kernel (title="loads_first") {
  %w = flow.tensor : f32[64] (title="w")
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : f32[n] (strides=[1])
    %e = tile.map %v : f32[n] (function="exp")
    %u = tile.load %w : f32[n] (strides=[1])
    %sum = tile.map %e, %u : f32[n] (function="add")
    tile.store %y, %sum (strides=[1])
  }
}

// The longer chain goes first, so that %short is not alive while it runs.
// CHECK-LABEL: title="deepest_first"
// CHECK:      %e =
// CHECK-NEXT: %long =
// CHECK-NEXT: %short =
// CHECK-NEXT: %sum =
flow.kernel (title="deepest_first") {
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : f32[n] (strides=[1])
    %short = tile.map %v : f32[n] (function="abs")
    %e = tile.map %v : f32[n] (function="exp")
    %long = tile.map %e : f32[n] (function="sqrt")
    %sum = tile.map %short, %long : f32[n] (function="add")
    tile.store %y, %sum (strides=[1])
  }
}

// An op on one number goes as early as it can, long before its result is needed.
// CHECK-LABEL: title="small_ops_early"
// CHECK:      %root =
// CHECK-NEXT: %e =
// CHECK-NEXT: %square =
// CHECK-NEXT: %scaled =
flow.kernel (title="small_ops_early") {
  %s = flow.tensor : f32 (title="s")
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : f32[n] (strides=[1])
    %scale = tile.load %s : f32
    %e = tile.map %v : f32[n] (function="exp")
    %square = tile.map %e, %e : f32[n] (function="mul")
    %root = tile.map %scale : f32 (function="sqrt")
    %scaled = tile.map %square, %root : f32[n] (function="mul")
    tile.store %y, %scaled (strides=[1])
  }
}

// A reduction follows its operand, which the next op may then overwrite.
// CHECK-LABEL: title="reduce_at_once"
// CHECK:      %e =
// CHECK-NEXT: %sum =
// CHECK-NEXT: %root =
flow.kernel (title="reduce_at_once") {
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : f32[n] (strides=[1])
    %e = tile.map %v : f32[n] (function="exp")
    %root = tile.map %e : f32[n] (function="sqrt")
    %size = tile.map %root : f32[n] (function="abs")
    %sum = tile.reduce %e : f32 (function="sum")
    %share = tile.map %size, %sum : f32[n] (function="div")
    tile.store %y, %share (strides=[1])
  }
}

// Of two stored values the shallower is made first, since it has a buffer of its own anyway.
// CHECK-LABEL: title="shallow_results_first"
// CHECK:      %shallow =
// CHECK-NEXT: %e =
// CHECK-NEXT: %deep =
flow.kernel (title="shallow_results_first") {
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="out")
  %z = flow.tensor : f32[64] (title="z", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %v = tile.load %x : f32[n] (strides=[1])
    %e = tile.map %v : f32[n] (function="exp")
    %deep = tile.map %e : f32[n] (function="sqrt")
    %shallow = tile.map %v : f32[n] (function="abs")
    tile.store %y, %deep (strides=[1])
    tile.store %z, %shallow (strides=[1])
  }
}

// Nothing passes a store, and the body of a loop is ordered by itself.
// CHECK-LABEL: title="around_a_store"
// CHECK:      %long =
// CHECK-NEXT: %short =
// CHECK:      tile.store %x, %sum
// CHECK-NEXT: %again = tile.load
flow.kernel (title="around_a_store") {
  %x = flow.tensor : f32[64] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    flow.for (var="i", stop=2) {
      %v = tile.load %x : f32[n] (strides=[1])
      %short = tile.map %v : f32[n] (function="abs")
      %e = tile.map %v : f32[n] (function="exp")
      %long = tile.map %e : f32[n] (function="sqrt")
      %sum = tile.map %short, %long : f32[n] (function="add")
      tile.store %x, %sum (strides=[1])
      %again = tile.load %x : f32[n] (strides=[1])
      tile.store %x, %again (strides=[1])
    }
  }
}
