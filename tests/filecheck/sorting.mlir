// RUN: ascdsl opt %s -p index,fuse,arrange,propose-variants | ascdsl opt - | filecheck %s
// RUN: ascdsl opt %s -p schedule | ascdsl opt - | filecheck %s --check-prefix=TILE

// A row that does not fit is computed, sorted and stored in launches of their own.
// CHECK-LABEL: title="any_length"
// CHECK:      nest.generic (fused=true, variant="rows"
// CHECK:        nest.sort {{.*}} (along="n", descending=true, word=0
// CHECK:      } else {
// CHECK:          nest.store %keys_kept
// CHECK:        nest.generic (fused=true, launch=1, {{.*}} crossing="sorted"
// CHECK:          nest.load %keys_kept
// CHECK-NEXT:     nest.sort
// CHECK-NEXT:     nest.store %y
// TILE-LABEL: title="any_length"
// TILE:     flow.task (title="rows"
// TILE:       tile.sort
// TILE:     flow.task (title="select", {{.*}}launch=1
// TILE:       tile.rank
// TILE:       tile.filter
// TILE:       tile.sort
// TILE:     flow.task (title="select_again", {{.*}}launch=2
// TILE-NOT: sort_buckets
flow.kernel (title="any_length") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, 8] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %a = tensor.read %x : f32[M, N]
  %keys = tensor.abs %a : f32[M, N]
  %best = tensor.sort %keys : f32[M, 8] (axis=1, descending=true)
  tensor.write %y, %best
}

// A bound on the length leaves all that out.
// CHECK-LABEL: title="short"
// CHECK:     nest.sort
// CHECK-NOT: crossing="sorted"
// TILE-LABEL: title="short"
flow.kernel (title="short") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : i32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  flow.require (condition=N <= 512, message="short")
  %a = tensor.read %x : f32[M, N]
  %order = tensor.sort %a : i32[M, N] (axis=1, gives="positions")
  tensor.write %y, %order
}
