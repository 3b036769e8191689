// RUN: ascdsl opt %s -p index,fuse | ascdsl opt - | filecheck %s
// RUN: ascdsl opt %s -p schedule | ascdsl opt - | filecheck %s --check-prefix=TILE

// An index that counts on from a number in memory is an address with a mask.
// CHECK-LABEL: title="run"
// CHECK:      %bounds_kept = flow.tensor : i32[5] (title="bounds_kept", role="workspace", bounds_of=64)
// CHECK-NEXT: nest.segments %bounds_kept (var="e", start="first", length="n", limit=64)
// CHECK-NEXT: nest.read %bounds_kept (var="[[ROW:.*]]", segments="e", at=e,
// CHECK:      nest.generic (fused=true, launch=1, {{.*}} segments="e") {
// CHECK-NEXT:   nest.iterator (var="[[R:.*]]", extent=n)
// CHECK-NEXT:   nest.load %x {{.*}} masks={{.*}}[[R]] + signed([[ROW]]), 64

// A core searches for its first and last segment, and skips those of which it has no tile.
// TILE-LABEL: title="run"
// TILE:      tile.axis (var="n_count", {{.*}} full=0)
// TILE:      flow.read %bounds_kept (var="first_segment", at=0, last=4,
// TILE:      flow.read %bounds_kept (var="last_segment", at=first_segment,
// TILE:      flow.for (var="e", start=first_segment,
// TILE-NEXT:   flow.read %bounds_kept (var="first", at=e)
// TILE:        flow.if (condition=first_item < end_item) {
// TILE-NEXT:     flow.read %bounds_kept
// TILE:          flow.for (var="turn", stop=turns, slot=(e + turn) % 2,
flow.kernel (title="run") {
  %o = flow.tensor : i32[5] (title="o")
  %x = flow.tensor : f32[64] (title="x")
  %y = flow.tensor : f32[64] (title="y", role="inout")
  %bounds = tensor.read %o : i32[5]
  tensor.segments %bounds (var="e", start="first", length="n", limit=64, bounded=true)
  %from = tensor.slice %bounds : i32[1] (starts=[e], steps=[1])
  %counted = tensor.iota : i32[n]
  %index = tensor.add %counted, %from : i32[n]
  %table = tensor.read %x : f32[64]
  %rows = tensor.take %table, %index : f32[n] (fill=0.0)
  tensor.write_slice %y, %rows (starts=[first], steps=[1])
}

// With one row in front, a segment's first row has a loop of its own, and no load has a mask.
// CHECK-LABEL: title="shifted"
// CHECK:      nest.iterator (var="{{.*}}", extent=min(n, 1))
// CHECK-NEXT: nest.load %state : f32[{{.*}}] (at=e + {{[a-z]+}})
// CHECK:      nest.iterator (var="{{.*}}", extent=n - 1)
// CHECK-NEXT: nest.load %x : f32[{{.*}}] (at=first + {{[a-z]+}})
flow.kernel (title="shifted") {
  %o = flow.tensor : i32[5] (title="o")
  %x = flow.tensor : f32[64] (title="x")
  %state = flow.tensor : f32[4] (title="state")
  %y = flow.tensor : f32[64] (title="y", role="inout")
  %offsets = tensor.read %o : i32[5]
  %one = tensor.constant : i32 (value=1)
  %bounds = tensor.mul %offsets, %one : i32[5]
  tensor.segments %bounds (var="e", start="first", length="n", limit=64, bounded=true)
  %states = tensor.read %state : f32[4]
  %front = tensor.slice %states : f32[1] (starts=[e], steps=[1])
  %all = tensor.read %x : f32[64]
  %own = tensor.slice %all : f32[n] (starts=[first], steps=[1])
  %both = tensor.concat %front, %own : f32[n + 1] (axis=0)
  %before = tensor.slice %both : f32[n] (starts=[0], steps=[1])
  tensor.write_slice %y, %before (starts=[first], steps=[1])
}
