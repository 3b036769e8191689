// RUN: ascdsl opt %s -p group-copies | filecheck %s

// CHECK-LABEL: title="independent"
// CHECK:      tile.load %x
// CHECK-NEXT: tile.load %w
// CHECK-NEXT: function="exp"
// CHECK-NEXT: function="log"
// CHECK-NEXT: tile.store %y
// CHECK-NEXT: tile.store %z
flow.kernel (title="independent") {
  %x = flow.tensor : f32 (title="x")
  %w = flow.tensor : f32 (title="w")
  %y = flow.tensor : f32 (title="y", role="out")
  %z = flow.tensor : f32 (title="z", role="out")
  flow.task (title="t") {
    %a = tile.load %x : f32
    %e = tile.map %a : f32 (function="exp")
    tile.store %y, %e
    %b = tile.load %w : f32
    %l = tile.map %b : f32 (function="log")
    tile.store %z, %l
  }
}

// A load stays after a store of its tensor, even one in a branch, and a store stays before a load of its own.
// CHECK-LABEL: title="read_back"
// CHECK:      tile.load %x
// CHECK-NEXT: flow.if
// CHECK-NEXT:   tile.store %y
// CHECK-NEXT: }
// CHECK-NEXT: tile.load %y
// CHECK-NEXT: tile.store %z
// CHECK-NEXT: tile.load %z
// CHECK-NEXT: tile.store %y
flow.kernel (title="read_back") {
  %x = flow.tensor : f32 (title="x")
  %y = flow.tensor : f32 (title="y", role="inout")
  %z = flow.tensor : f32 (title="z", role="out")
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = tile.load %x : f32
    flow.if (condition=N) {
      tile.store %y, %a
    }
    %b = tile.load %y : f32
    tile.store %z, %b
    %c = tile.load %z : f32
    tile.store %y, %c
  }
}

// CHECK-LABEL: title="bound_later"
// CHECK:      tile.load %x
// CHECK-NEXT: flow.read
// CHECK-NEXT: tile.load %x : f32 (offset=k)
flow.kernel (title="bound_later") {
  %x = flow.tensor : f32[8] (title="x")
  %index = flow.tensor : i32 (title="index")
  flow.task (title="t") {
    %a = tile.load %x : f32
    flow.read %index (var="k", at=0)
    %b = tile.load %x : f32 (offset=k)
  }
}
