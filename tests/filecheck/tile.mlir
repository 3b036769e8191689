// RUN: ascdsl opt %s -p tile | filecheck %s

// Cores take tiles in turn. The last tile may be short, and no more cores start than there are tiles.
// CHECK-LABEL: title="map"
// CHECK:      flow.let (var="items", value=ceildiv(N, 1024))
// CHECK-NEXT: flow.let (var="cores", value=ceildiv(items, ceildiv(items, 8)))
// CHECK-NEXT: flow.let (var="least_turns", value=items // cores)
// CHECK-NEXT: flow.let (var="spare_items", value=items % cores)
// CHECK-NEXT: flow.task (title="map"
// CHECK-NEXT: tile.axis (var="N_count", size=1024, full=N == 1024)
// CHECK-NEXT: flow.let (var="turns", value=least_turns + select(core() < spare_items, 1, 0))
// CHECK-NEXT: flow.for (var="turn", stop=turns, slot=turn % 2
// CHECK-NEXT: flow.let (var="item", value=cores * turn + core())
// CHECK-NEXT: flow.let (var="N_start", value=1024 * item)
// CHECK-NEXT: flow.let (var="N_count", value=min(N - N_start, 1024))
// CHECK-NEXT: %v = tile.load %x : f32[N_count] (offset=N_start, strides=[1], once=true)
// CHECK-NEXT: %e = tile.map %v : f32[N_count] (function="exp")
// CHECK-NEXT: tile.store %y, %e (offset=N_start, strides=[1], once=true)
// CHECK-NOT:  nest.
flow.kernel (title="map") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="map", on_chip=["n"], cores=8, slots=[2, 2]) {
    nest.iterator (var="n", extent=N, size=1024)
    %v = nest.load %x : f32[n] (at=n, once=true)
    %e = nest.map %v : f32[n] (function="exp")
    nest.store %y, %e (at=n)
  }
}

// A held iterator is a whole axis with no loop, and what all items share is computed before the loop.
// CHECK-LABEL: title="held_rows"
// CHECK:      tile.axis (var="N_count", size=N, whole=true)
// CHECK:      %weight = tile.load %w
// CHECK-NEXT: flow.for (var="turn"
// CHECK:      %v = tile.load %x : f32[M_count, N_count] (offset=M_start * N, strides=[N, 1])
// CHECK:      %sum = tile.reduce %scaled : f32[M_count] (function="sum")
flow.kernel (title="held_rows") {
  %w = flow.tensor : f32[N] (title="w")
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic (fused=true, variant="v", on_chip=["m", "n"], held=["n"], cores=8) {
    nest.iterator (var="m", extent=M, size=4)
    nest.iterator (var="n", extent=N, kind="reducing", size=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %weight = nest.load %w : f32[n] (at=n)
    %scaled = nest.map %v, %weight : f32[m, n] (function="mul")
    %sum = nest.reduce %scaled : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}

// Each stage is a loop over the pieces. A fold's state is carried through its loop, and finished after it.
// CHECK-LABEL: title="streamed"
// CHECK:      flow.for (var="turn"
// CHECK:      %[[FIRST:.*]] = tile.constant : f32 (value=-inf)
// CHECK-NEXT: %[[LAST:.*]] = flow.for %[[FIRST]] : f32 (var="piece", {{.*}} with %[[RUNNING:.*]] : f32 {
// CHECK:      tile.load %x : f32[N_count]
// CHECK-NEXT: %[[PIECE:.*]] = tile.reduce
// CHECK-NEXT: %[[NEXT:.*]] = tile.map %[[RUNNING]], %[[PIECE]] : f32 (function="maximum")
// CHECK-NEXT: flow.yield %[[NEXT]]
// CHECK-NEXT: }
// CHECK-NEXT: tile.map %[[LAST]] : f32 (function="abs")
// CHECK-NEXT: flow.for (var="piece"
// CHECK:      tile.load %x : f32[N_count]
// CHECK:      tile.store %y
flow.kernel (title="streamed") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.fold %v : f32[m] (var="p", init=[-inf]) piece with %piece : f32[m, n] {
      %state = nest.reduce %piece : f32[m] (function="max")
      flow.yield %state
    } combine with %states : f32[m, p] {
      %state = nest.reduce %states : f32[m] (function="max")
      flow.yield %state
    } finish with %state : f32[m] {
      %size = nest.map %state : f32[m] (function="abs")
      flow.yield %size
    }
    %shifted = nest.map %v, %top : f32[m, n] (function="sub")
    nest.store %y, %shifted (at=N * m + n)
  }
}

// A row that cores share makes an item of each chunk, which takes its share of the pieces and has its own
// place to store.
// CHECK-LABEL: title="chunks"
// CHECK:      flow.let (var="partial_results_items", value=6 * M)
// CHECK:      flow.task (title="partial_results"
// CHECK:      flow.let (var="M_start", value=item // 6)
// CHECK:      flow.let (var="first_piece", value={{.*}} // 6)
// CHECK:      flow.for {{.*}} (var="piece", start=first_piece, stop=end_piece
// CHECK:      tile.store %kept, {{.*}} (offset=6 * M_start + item_chunk
flow.kernel (title="chunks") {
  %x = flow.tensor : f32[M, N] (title="x")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %kept = flow.tensor : f32[M, 6] (title="kept", role="workspace")
  nest.generic (fused=true, variant="v", task="partial results", crossing="split", on_chip=["m", "n"], single=["m"], chunks=6, cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.fold %v : f32[m] (var="p", init=[-inf]) piece with %piece : f32[m, n] {
      %state = nest.reduce %piece : f32[m] (function="max")
      flow.yield %state
    } combine with %states : f32[m, p] {
      %state = nest.reduce %states : f32[m] (function="max")
      flow.yield %state
    } finish with %state : f32[m] {
      %size = nest.map %state : f32[m] (function="abs")
      flow.yield %size
    }
    nest.store %kept, %top (at=6 * m, chunk_stride=1)
  }
}

// A carry is a loop over single positions, with its store inside.
// CHECK-LABEL: title="carried"
// CHECK:      flow.for %{{.*}} : f32[N_count] (var="piece", stop=M, {{.*}} with %[[SUM:.*]] : f32[N_count] {
// CHECK:      %next = tile.map %[[SUM]], %v : f32[N_count] (function="add")
// CHECK-NEXT: tile.store %y, %next
// CHECK-NEXT: flow.yield %next
flow.kernel (title="carried") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, kind="sequential", size=1)
    nest.iterator (var="n", extent=N, size=512)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %zero = nest.constant : f32 (value=0.0)
    %sums = nest.carry %zero : f32[m, n] (along="m") with %sum : f32[m, n] {
      %next = nest.map %sum, %v : f32[m, n] (function="add")
      flow.yield %next
    }
    nest.store %y, %sums (at=N * m + n)
  }
}

// An index and a mask are addresses too, and each becomes an offset and strides.
// CHECK-LABEL: title="indexed_and_masked"
// CHECK:      tile.load %x, %i : f32[M_count, N_count] (offset=N_start - 1, strides=[0, 1], rows=R, row_stride=N,
// CHECK-SAME: index_offset=M_start, index_strides=[1, 0], masks={{.}}[N_start - 1, [0, 1], N]])
flow.kernel (title="indexed_and_masked") {
  %x = flow.tensor : f32[R, N] (title="x")
  %i = flow.tensor : i32[M] (title="i")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="R")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic (fused=true, variant="v", on_chip=["m", "n"], cores=8) {
    nest.iterator (var="m", extent=M, size=4)
    nest.iterator (var="n", extent=N, size=512)
    %v = nest.load %x, %i : f32[m, n] (at=n - 1, index_at=m, rows=R, row_stride=N, masks=[[n - 1, N]])
    nest.store %y, %v (at=N * m + n)
  }
}

// An iota counts from the tile's start. One integer for a whole streamed row is read by the scalar unit.
// CHECK-LABEL: title="positions"
// CHECK:      flow.read %labels (var="integer", at=item)
// CHECK:      %[[COUNT:.*]] = tile.iota : i32[N_count] (stride=3)
// CHECK-NEXT: %[[START:.*]] = tile.constant : i32 (value=wrap32(3 * N_start))
// CHECK-NEXT: %position = tile.map %[[COUNT]], %[[START]]
flow.kernel (title="positions") {
  %labels = flow.tensor : i32[M] (title="labels")
  %y = flow.tensor : i32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="inner", size=4096)
    %label = nest.load %labels : i32[m] (at=m)
    %position = nest.iota : i32[n] (at=3 * n)
    %gap = nest.map %position, %label : i32[m, n] (function="sub")
    nest.store %y, %gap (at=N * m + n)
  }
}

// Each core starts at another piece of the weights that all of them read.
// CHECK-LABEL: title="staggered"
// CHECK:      flow.for (var="piece", stop=pieces
// CHECK-NEXT: flow.let (var="N_start", value=4096 * ((piece + core()) % max(pieces, 1)))
flow.kernel (title="staggered") {
  %x = flow.tensor : f32[M, N] (title="x")
  %w = flow.tensor : f32[N] (title="w")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="inner", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %weight = nest.load %w : f32[n] (at=n)
    %scaled = nest.map %v, %weight : f32[m, n] (function="mul")
    nest.store %y, %scaled (at=N * m + n)
  }
}
