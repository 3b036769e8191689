// RUN: ascdsl opt %s -p lower-products | ascdsl opt - | filecheck %s
// RUN: ascdsl opt %s -p lower-products,allocate,fold,synchronize,prefetch | filecheck %s --check-prefix=SYNC

// One row is multiplied as 16, since m = 1 is another mode. The rows that pad the summed axis are zeroed, and
// so small an Mmad waits for the one before it.
flow.kernel (title="tails") {
  %a = flow.tensor : f16[1, 200] (title="a")
  %b = flow.tensor : f16[200, 48] (title="b")
  %y = flow.tensor : f16[1, 48] (title="y", role="out")
  flow.task (title="t", on="cube", cores=1) {
    %sums = tile.sums : f32[1, 48] (size=[16, 48], turn=0)
    %left = tile.matrix %a : f16[1, 200] (offset=0, pitch=200, turn=0)
    %right = tile.matrix %b : f16[200, 48] (offset=0, pitch=48, turn=0)
    tile.multiply %sums, %left, %right (restart=1, step=64)
    tile.store_sums %y, %sums (offset=0, pitch=48)
  }
}
// CHECK-LABEL: title="tails"
// CHECK:      vec.Nd2Nz %left, %a ({{.*}} rows=1, columns=200, pitch=200, strip_rows=16)
// CHECK:      vec.Nd2Nz %right, %b ({{.*}} rows=200, columns=48, pitch=48, strip_rows=208)
// CHECK-NEXT: vec.Zero {{.*}} (at=[3200], disjoint=1, strips=3, rows=8, gap=200)
// CHECK-NEXT: flow.for (var="step", stop=4)
// CHECK:        flow.let (var="k", value=min(200 - step_start, 64))
// CHECK:        vec.barrier (pipe="M")
// CHECK-NEXT:   vec.Mmad {{.*}} (m=16, n=48, k=k, restart=step == 0)
// CHECK:      vec.Fixpipe %y, %sums (at=[0, 0], rows=1, columns=48, pitch=48, strip_rows=16)

// A pitch above 65535 takes a call for each row. Bytes are transposed a square of 32 at a time.
flow.kernel (title="wide_pitch") {
  %a = flow.tensor : i8[16, 70000] (title="a")
  %b = flow.tensor : i8[64, 32] (title="b")
  %y = flow.tensor : i32[16, 32] (title="y", role="out")
  flow.task (title="t", on="cube", cores=1) {
    %sums = tile.sums : i32[16, 32] (size=[16, 32], turn=0)
    %left = tile.matrix %a : i8[16, 64] (offset=0, pitch=70000, turn=0)
    %right = tile.matrix %b : i8[64, 32] (offset=0, pitch=32, turn=0)
    tile.multiply %sums, %left, %right (restart=1, step=64)
    tile.store_sums %y, %sums (offset=0, pitch=32)
  }
}
// CHECK-LABEL: title="wide_pitch"
// CHECK:      flow.for (var="row", stop=16
// CHECK-NEXT:   vec.Nd2Nz %left, %a (at=[32 * row, 70000 * row], disjoint=1, rows=1, columns=64
// CHECK:      flow.for (var="square", stop=2
// CHECK-NEXT:   vec.LoadDataWithTranspose

// A right operand stored as [N, K] is a plain copy into L0B. Each trip multiplies what the one before has
// loaded, and frees the left operand's slot as soon as its last step has left L1.
flow.kernel (title="long") {
  %a = flow.tensor : f16[128, 256 * K] (title="a")
  %b = flow.tensor : f16[256, 256 * K] (title="b")
  %y = flow.tensor : f32[128, 256] (title="y", role="out")
  flow.parameter (var="K")
  flow.task (title="t", on="cube", cores=1) {
    %sums = tile.sums : f32[128, 256] (size=[128, 256], turn=0)
    flow.for (var="load", stop=K, slot=load % 2, slots=2, load_slots=2) {
      %left = tile.matrix %a : f16[128, 256] (offset=256 * load, pitch=256, turn=load)
      %right = tile.matrix %b : f16[256, 256] (offset=256 * load, pitch=256, turn=load)
      tile.multiply %sums, %left, %right (restart=load == 0, step=64, transposed=[0, 1])
    }
    tile.store_sums %y, %sums (offset=0, pitch=256)
  }
}
// CHECK-LABEL: title="long"
// CHECK:      vec.buffer : f32 (memory="L0C", size=131072
// CHECK:      vec.LoadData2D {{.*}} (at=[0, 256 * step_start], repeats=16 * fractals_along_k)
// SYNC-LABEL: title="long"
// SYNC:      flow.for (var="load", stop=K + 1, {{.*}} drains=true)
// SYNC-NEXT:   flow.if (condition=load < K)
// SYNC:          vec.wait (event="MTE1_MTE2", id=l1_slot)
// SYNC-NEXT:     vec.Nd2Nz %left
// SYNC:        flow.if (condition=0 < load)
// SYNC-NEXT:     flow.let (var="l1_slot", value=(load - 1) % 2)
// SYNC:          vec.LoadData3D
// SYNC-NEXT:     flow.if (condition=4 <= step + 1)
// SYNC-NEXT:       vec.set (event="MTE1_MTE2", id=l1_slot)
// SYNC:          vec.Mmad
// SYNC:          vec.set (event="MTE1_MTE2", id=l1_slot + 2)
