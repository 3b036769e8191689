// RUN: ascdsl opt %s -p make-keys | ascdsl opt - | filecheck %s

// A 16-bit float is one key, made from its bits.
// CHECK-LABEL: title="narrow"
// CHECK-NOT:  flow.read
// CHECK:      %keys = tile.map {{.*}} : f32[n] (function="cast"
// CHECK:      %order = tile.rank %keys
// CHECK-NOT:  tile.rank
flow.kernel (title="narrow") {
  %x = flow.tensor : f16[100] (title="x")
  %y = flow.tensor : i32[100] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="n", value=100)
    %a = tile.load %x : f16[n] (strides=[1])
    %order = tile.sort %a : i32[n] (descending=true)
    tile.store %y, %order (strides=[1])
  }
}

// Only the last ranking of the digits may stop at the first k.
// CHECK-LABEL: title="wide"
// CHECK:      flow.read %any_exotic (var="exotic"
// CHECK:      flow.if : i32[k] (condition=signed(exotic) == 0)
// CHECK:        %keys = tile.map {{.*}} (function="sub"
// CHECK:        tile.rank %keys, {{.*}} : i32[k]
// CHECK:      } else {
// CHECK:        tile.rank {{.*}} : i32[n]
// CHECK:        tile.pick {{.*}} : i32[n]
// CHECK:        tile.rank {{.*}} : i32[k]
// CHECK-NEXT:   tile.pick {{.*}} : i32[k]
flow.kernel (title="wide") {
  %x = flow.tensor : i32[100] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="k", size=8, whole=true, lanes=true)
    tile.axis (var="n", size=100, whole=true)
    flow.let (var="k", value=8)
    flow.let (var="n", value=100)
    %a = tile.load %x : i32[n] (strides=[1])
    %order = tile.sort %a : i32[k]
    tile.store %x, %order (strides=[1])
  }
}
