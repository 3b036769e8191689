// RUN: ascdsl opt %s -p propose-variants | filecheck %s

// An element-wise nest has one variant.
// CHECK-LABEL: title="map"
// CHECK:      nest.choice {
// CHECK-NEXT: nest.generic (fused=true, variant="map", on_chip=["n"]) {
// CHECK-NOT:  nest.generic
flow.kernel (title="map") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %y, %v (at=n)
  }
}

// A reduction has each crossing. A row that is held must not be empty, and a tile of pieces has one row.
// CHECK-LABEL: title="rows"
// CHECK:      nest.choice {
// CHECK-NEXT: variant="long rows", condition={{.*}}897 <= 64 * N{{.*}}, held=["n"], long=true)
// CHECK:      variant="rows", condition=0 < 64 * N, on_chip=["m", "n"], held=["n"])
// CHECK:      variant="streamed rows", crossing="streamed", on_chip=["m", "n"], single=["m"])
// CHECK:      variant="rows across cores", crossing="split", on_chip=["m", "n"], single=["m"])
// CHECK-NOT:  nest.generic
flow.kernel (title="rows") {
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

// Across rows it has the same three, and the parallel iterator runs along the lanes.
// CHECK-LABEL: title="columns"
// CHECK:      variant="columns", condition=0 < M, on_chip=["m", "n"], held=["m"])
// CHECK:      variant="streamed columns", crossing="streamed", on_chip=["m", "n"])
// CHECK:      variant="columns across cores", crossing="split", on_chip=["m", "n"])
flow.kernel (title="columns") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[64 * N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M, kind="reducing")
    nest.iterator (var="n", extent=64 * N)
    %v = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %sum = nest.reduce %v : f32[n] (function="sum")
    nest.store %y, %sum (at=n)
  }
}

// Rows that may be short and unaligned also get the other two arrangements. A padded variant takes the rest.
// CHECK-LABEL: title="short_rows"
// CHECK:      variant="transposed rows", condition={{.*}}N < 32{{.*}}, arrangement="transposed", on_chip=["n", "m"]
// CHECK:      variant="contiguous rows", condition={{.*}}N < 256{{.*}}, arrangement="contiguous", on_chip=["m", "n"]
// CHECK:      variant="streamed rows", crossing="streamed"
flow.kernel (title="short_rows") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N, kind="reducing")
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}

// A map that has one row for all rows can hold whole rows, and so load that one once.
// CHECK-LABEL: title="shared_row"
// CHECK:      variant="rows", on_chip=["m", "n"], held=["n"])
// CHECK:      variant="map", on_chip=["m", "n"])
flow.kernel (title="shared_row") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %w = flow.tensor : f32[64 * N] (title="w")
  %y = flow.tensor : f32[M, 64 * N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=64 * N)
    %v = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %weight = nest.load %w : f32[n] (at=n)
    %scaled = nest.map %v, %weight : f32[m, n] (function="mul")
    nest.store %y, %scaled (at=64 * N * m + n)
  }
}

// Short slices that lie side by side can go as one window.
// CHECK-LABEL: title="halves"
// CHECK:      variant="map", on_chip=["m", "n"])
// CHECK:      nest.load %x : f32[m, n] (at=64 * N * m + n)
// CHECK:      variant="map", condition=32 * N <= 256
// CHECK:      nest.load %x : f32[m, n, part] (at=64 * N * m + 32 * N * part + n)
flow.kernel (title="halves") {
  %x = flow.tensor : f32[M, 64 * N] (title="x")
  %y = flow.tensor : f32[M, 32 * N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=32 * N)
    %a = nest.load %x : f32[m, n] (at=64 * N * m + n)
    %b = nest.load %x : f32[m, n] (at=64 * N * m + 32 * N + n)
    %sum = nest.map %a, %b : f32[m, n] (function="add")
    nest.store %y, %sum (at=32 * N * m + n)
  }
}

// So can those that fill only a part of each row.
// CHECK-LABEL: title="halves_of_a_part"
// CHECK:      nest.load %x : f32[m, n, part] (at=D * m + 32 * N * part + n)
flow.kernel (title="halves_of_a_part") {
  %x = flow.tensor : f32[M, D] (title="x")
  %y = flow.tensor : f32[M, 32 * N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="D")
  flow.parameter (var="N", kind="dim")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=32 * N)
    %b = nest.load %x : f32[m, n] (at=D * m + 32 * N + n)
    %a = nest.load %x : f32[m, n] (at=D * m + n)
    %sum = nest.map %a, %b : f32[m, n] (function="add")
    nest.store %y, %sum (at=32 * N * m + n)
  }
}

// If the last of three extents may be 1, some variants do without its iterator.
// CHECK-LABEL: title="last_extent_of_one"
// CHECK:      variant="streamed rows", condition=K == 1, crossing="streamed", on_chip=["m", "n"]
// CHECK:      nest.load %x : f32[m, n] (at=N * m + n)
// CHECK:      variant="streamed columns", condition=not(K == 1)
flow.kernel (title="last_extent_of_one") {
  %x = flow.tensor : f32[M, N, K] (title="x")
  %y = flow.tensor : f32[M, K] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  flow.parameter (var="K")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N, kind="reducing")
    nest.iterator (var="k", extent=K)
    %v = nest.load %x : f32[k, m, n] (at=K * N * m + K * n + k)
    %sum = nest.reduce %v : f32[k, m] (function="sum")
    nest.store %y, %sum (at=K * m + k)
  }
}

// Steps in order are streamed, one position to a tile, and never shared among cores.
// CHECK-LABEL: title="sequential"
// CHECK:      nest.choice {
// CHECK-NEXT: variant="steps in order", crossing="streamed", on_chip=["m", "n"], single=["m"])
// CHECK-NOT:  nest.generic
flow.kernel (title="sequential") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M, kind="sequential")
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %zero = nest.constant : f32 (value=0.0)
    %sums = nest.carry %zero : f32[m, n] (along="m") with %sum : f32[m, n] {
      %next = nest.map %sum, %v : f32[m, n] (function="add")
      flow.yield %next
    }
    nest.store %y, %sums (at=N * m + n)
  }
}

// Tensors that differ in their innermost iterator get square tiles, which may hold a short one.
// CHECK-LABEL: title="transposed"
// CHECK:     variant="squares", arrangement="square", on_chip=["n", "m"])
// CHECK:     variant="squares holding n", condition=0 < N && N <= 512, arrangement="square", on_chip=["n", "m"], held=["n"])
// CHECK:     variant="squares holding m", condition=0 < M && M <= 512, arrangement="square", on_chip=["m", "n"], held=["m"])
// CHECK-NOT: variant="map"
flow.kernel (title="transposed") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[N, M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    nest.iterator (var="m", extent=M)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    nest.store %y, %v (at=M * n + m)
  }
}

// A run-time step may be small enough to read its gaps.
// CHECK-LABEL: title="stepped"
// CHECK: variant="map with gaps", condition=0 < S && S <= 200
// CHECK: nest.load %x : f32[n] (at=S * n, gaps=1)
// CHECK: variant="map"
flow.kernel (title="stepped") {
  %x = flow.tensor : f32[N, S] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  flow.parameter (var="S")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=S * n)
    nest.store %y, %v (at=n)
  }
}

// A store by very many indices has a variant whose tiles take one of them at a time.
// CHECK-LABEL: title="owners"
// CHECK:      variant="map", on_chip=["m", "n"])
// CHECK:      variant="map by owner", condition=32768 <= M, on_chip=["m", "n"], single=["m"], owned=true)
flow.kernel (title="owners") {
  %c = flow.tensor : f32[R, 512] (title="c", role="inout")
  %i = flow.tensor : i32[M] (title="i")
  flow.parameter (var="R")
  flow.parameter (var="M")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=512)
    %zero = nest.constant : f32 (value=0.0)
    nest.store %c, %zero, %i (at=n, index_at=m, rows=R, row_stride=512, last_of=M)
  }
}
