// RUN: ascdsl opt %s -p index,fuse,forward-rows,arrange,propose-variants | ascdsl opt - | filecheck %s
// RUN: ascdsl opt %s -p schedule | ascdsl opt - | filecheck %s --check-prefix=TILE

// One variant holds each row of the table between two fills. Another copies each element.
// CHECK-LABEL: title="look_up"
// CHECK:      variant="map with tables"
// CHECK:      nest.iterator (var="entry", extent=V + 2, kind="whole")
// CHECK:      nest.load %x : f32[b, entry] (at=V * b + entry - 1, masks={{\[\[}}entry - 1, V]], fill=7.0)
// CHECK:      nest.gather
// CHECK:      variant="map"
// CHECK:      nest.load %x, %i : f32[b, k]
// TILE-LABEL: title="look_up"
// TILE:       tile.gather
flow.kernel (title="look_up") {
  %x = flow.tensor : f32[B, V] (title="x")
  %i = flow.tensor : i32[B, K] (title="i")
  %y = flow.tensor : f32[B, K] (title="y", role="out")
  flow.parameter (var="B")
  flow.parameter (var="V")
  flow.parameter (var="K")
  %table = tensor.read %x : f32[B, V]
  %at = tensor.read %i : i32[B, K]
  %picked = tensor.take_along %table, %at : f32[B, K] (axis=1, fill=7.0)
  tensor.write %y, %picked
}

// A reduction of the result takes a launch, and finds the result in the order of the updates.
// CHECK-LABEL: title="elements"
// CHECK:      flow.tensor : i32[B, 64] (title="counts_kept", role="workspace")
// CHECK:      variant="scatter of elements"
// CHECK:      nest.scatter
// CHECK:      variant="streamed scatter of elements"
// CHECK:      launch=1
// TILE-LABEL: title="elements"
// TILE:       flow.for {{.*}}var="piece"
// TILE:         tile.scatter
flow.kernel (title="elements") {
  %i = flow.tensor : i32[B, K] (title="i")
  %y = flow.tensor : i32[B, 1] (title="y", role="out")
  flow.parameter (var="B")
  flow.parameter (var="K")
  %zero = tensor.constant : i32 (value=0)
  %zeros = tensor.broadcast %zero : i32[B, 64]
  %at = tensor.read %i : i32[B, K]
  %counts = tensor.scatter_along %zeros, %at, %at : i32[B, 64] (axis=1, function="sum")
  %most = tensor.reduce %counts : i32[B, 1] (function="max", axes=[1])
  tensor.write %y, %most
}

// A core lists its updates in the workspace. Each tile searches that list, and fetches only its own rows.
// CHECK-LABEL: title="rows"
// CHECK:      variant="scatter of rows"
// TILE-LABEL: title="rows"
// TILE:       tile.filter
// TILE:       tile.store %own_updates
// TILE:       flow.for (var="row_tile"
// TILE:         tile.load %own_updates
// TILE:         tile.filter
// TILE:         tile.load %v, %found_updates
// TILE:         tile.update_rows
flow.kernel (title="rows") {
  %c = flow.tensor : f32[V, D] (title="c", role="inout")
  %i = flow.tensor : i32[N, 1] (title="i")
  %v = flow.tensor : f32[N, D] (title="v")
  flow.parameter (var="V")
  flow.parameter (var="D")
  flow.parameter (var="N")
  %old = tensor.read %c : f32[V, D]
  %at = tensor.read %i : i32[N, 1]
  %rows = tensor.read %v : f32[N, D]
  %new = tensor.scatter_along %old, %at, %rows : f32[V, D] (axis=0, function="max")
  tensor.write %c, %new
}
