// RUN: ascdsl opt %s -p propose-variants,choose,size-tiles | filecheck %s

flow.kernel (title="row_sum") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=64 * N, kind="reducing")
    %v = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}
// No value of a tile may overflow a repeat count.
// CHECK:      flow.define (title="fits_rows", parameters=["M_tile", "doubled"], value=M_tile <= 16320 && 64 * M_tile * N <= 16320)

// Whole rows: as many slots as fit, then as many rows, and then fewer so that all cores have the same.
// CHECK:      flow.largest (var="doubled", low=0, high=2, condition=fits_rows(1, doubled))
// CHECK-NEXT: flow.largest (var="M_room", low=1, high=16320, condition=fits_rows(M_room, doubled))
// CHECK:      flow.let (var="cores_wanted", value=best_cores(
// CHECK:      flow.let (var="M_tile", value=max(min(M_most,
// CHECK-NEXT: nest.generic ({{.*}}cores=cores_wanted, slots=[doubled // 2 + 1, min(doubled, 1) + 1]
// CHECK-NEXT:   nest.iterator (var="m", extent=M, size=M_tile)
// CHECK-NEXT:   nest.iterator (var="n", extent=64 * N, kind="reducing", size=64 * N)

// Streamed: one row at a time, in pieces of whole repeats, always with two slots.
// CHECK:      flow.largest (var="n_steps", {{.*}}fits_streamed_rows(min(64 * N, 64 * n_steps),
// CHECK:      nest.generic ({{.*}}variant="streamed rows"{{.*}}slots=[2, 2]
// CHECK-NEXT:   nest.iterator (var="m", extent=M, size=1)
// CHECK-NEXT:   nest.iterator (var="n", extent=64 * N, kind="reducing", size=n_tile)

// Split: the number of pieces is a multiple of the chunks.
// CHECK:      flow.let (var="n_even", value=ceildiv(64 * N, align({{.*}}, chunks)))
// CHECK:      nest.generic ({{.*}}variant="rows across cores"

// Results that are stored transposed: a tile first leaves room for a burst of 32 along `m`.
// CHECK-LABEL: title="sums_transposed"
// CHECK:      flow.largest (var="G_room", low=1, high=16320, condition=fits_rows(G_room, min(M, 32), doubled))
flow.kernel (title="sums_transposed") {
  %x = flow.tensor : f32[M, G, 64] (title="x")
  %y = flow.tensor : f32[G, M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="G")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="g", extent=G)
    nest.iterator (var="n", extent=64, kind="reducing")
    %v = nest.load %x : f32[g, m, n] (at=64 * G * m + 64 * g + n)
    %sum = nest.reduce %v : f32[g, m] (function="sum")
    nest.store %y, %sum (at=M * g + m)
  }
}

// A resident tile holds both groups, so they do not count as two tiles.
// CHECK-LABEL: title="two_groups"
// CHECK:      flow.let (var="rounds", value=best_rounds({{.*}}, fewest_M_tiles, cores_wanted))
// CHECK:      variant="rows"
flow.kernel (title="two_groups") {
  %x = flow.tensor : f32[M, 64] (title="x")
  %y = flow.tensor : f32[M, 48] (title="y", role="out")
  flow.parameter (var="M")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=64, kind="reducing")
    nest.iterator (var="i", extent=48, kind="inner")
    %v = nest.load %x : f32[m, n] (at=64 * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    %w = nest.load %x : f32[i, m] (at=64 * m + i)
    %scaled = nest.map %w, %sum : f32[i, m] (function="mul")
    nest.store %y, %scaled (at=48 * m + i)
  }
}
