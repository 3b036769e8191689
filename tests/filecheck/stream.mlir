// RUN: ascdsl opt %s -p stream | filecheck %s

// A reduction of a row that comes in pieces becomes a fold. The row is still read once.
// CHECK-LABEL: title="in_pieces"
// CHECK:      once=true
// CHECK-NEXT: %top = nest.fold %v : f32[m] (var="piece_of", init=[-inf]) piece with %[[PIECE:.*]] : f32[m, n] {
// CHECK-NEXT: nest.reduce %[[PIECE]] : f32[m] (function="max")
// CHECK:      } combine with %[[STATES:.*]] : f32[m, piece_of] {
// CHECK-NEXT: nest.reduce %[[STATES]] : f32[m] (function="max")
// CHECK:      } finish with %[[STATE:.*]] : f32[m] {
// CHECK-NEXT: flow.yield %[[STATE]]
// CHECK:      nest.store %y, %top
flow.kernel (title="in_pieces") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n, once=true)
    %top = nest.reduce %v : f32[m] (function="max")
    nest.store %y, %top (at=m)
  }
}

// One whose row is held stays.
// CHECK-LABEL: title="held"
// CHECK:      %top = nest.reduce %v : f32[m] (function="max")
flow.kernel (title="held") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", on_chip=["m", "n"], held=["n"], cores=8) {
    nest.iterator (var="m", extent=M, size=4)
    nest.iterator (var="n", extent=N, kind="reducing", size=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    nest.store %y, %top (at=m)
  }
}

// A row that is read again for its store must stay in the cache.
// CHECK-LABEL: title="read_twice"
// CHECK:      nest.load %x : f32[m, n] (at=N * m + n)
flow.kernel (title="read_twice") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n, once=true)
    %top = nest.reduce %v : f32[m] (function="max")
    %shifted = nest.map %v, %top : f32[m, n] (function="sub")
    nest.store %y, %shifted (at=N * m + n)
  }
}

// A maximum and the sum of the exponentials below it are one fold, which rescales the sums that it combines.
// CHECK-LABEL: title="exponentials"
// CHECK:      %top, %sum = nest.fold %v : f32[m], f32[m] (var="piece_of", init=[-inf, 0.0])
// CHECK:      combine with
// CHECK:      nest.map {{.*}} : f32[m, piece_of] (function="exp")
// CHECK-NOT:  nest.fold
// CHECK:      nest.store %y, %sum
flow.kernel (title="exponentials") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    %shifted = nest.map %v, %top : f32[m, n] (function="sub")
    %e = nest.map %shifted : f32[m, n] (function="exp")
    %sum = nest.reduce %e : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}

// So are a sum and the sum of the squares about its mean.
// CHECK-LABEL: title="squares"
// CHECK:      %sum, %squares = nest.fold %v
// CHECK:      nest.count
// CHECK:      function="sum_error"
// CHECK-NOT:  nest.fold
// CHECK:      nest.store %y, %squares
flow.kernel (title="squares") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %sum = nest.reduce %v : f32[m] (function="sum")
    %count = nest.constant : f32 (value=to_real(N))
    %mean = nest.map %sum, %count : f32[m] (function="div")
    %centred = nest.map %v, %mean : f32[m, n] (function="sub")
    %square = nest.map %centred, %centred : f32[m, n] (function="mul")
    %squares = nest.reduce %square : f32[m] (function="sum")
    nest.store %y, %squares (at=m)
  }
}

// The high word of a sum has a state of three limbs, even if its row is held.
// CHECK-LABEL: title="high_word"
// CHECK:      %high = nest.fold %v : i32[m] (var="piece_of", init=[0, 0, 0])
// CHECK-NOT:  sum_high
// CHECK:      finish with {{.*}}, {{.*}}, %[[HIGH:.*]] : i32[m] {
// CHECK-NEXT: flow.yield %[[HIGH]]
flow.kernel (title="high_word") {
  %x = flow.tensor : i32[M, N] (title="x")
  %y = flow.tensor : i32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", on_chip=["m", "n"], held=["n"], cores=8) {
    nest.iterator (var="m", extent=M, size=4)
    nest.iterator (var="n", extent=N, kind="reducing", size=N)
    %v = nest.load %x : i32[m, n] (at=N * m + n)
    %high = nest.reduce %v : i32[m] (function="sum_high")
    nest.store %y, %high (at=m)
  }
}

// A row that is read out of order goes through the workspace, once for all its readers.
// CHECK-LABEL: title="out_of_order"
// CHECK:      %v_kept = flow.tensor : f32[M, 2 * N] (title="v_kept", role="workspace")
// CHECK:      nest.store %v_kept, %v (at=2 * N * m + n)
// CHECK-NEXT: nest.load %v_kept : f32[i, m] (at=2 * N * m + 2 * i, fresh=true)
// CHECK-NEXT: nest.load %v_kept : f32[i, m] (at=2 * N * m + 2 * i + 1, fresh=true)
flow.kernel (title="out_of_order") {
  %x = flow.tensor : f32[M, 2 * N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="streamed", on_chip=["m", "n", "i"], single=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=2 * N, kind="inner", size=4096)
    nest.iterator (var="i", extent=N, kind="inner", size=4096)
    %v = nest.load %x : f32[m, n] (at=2 * N * m + n)
    %even = nest.reindex %v : f32[i, m] (along="n", at=2 * i)
    %odd = nest.reindex %v : f32[i, m] (along="n", at=2 * i + 1)
    %sum = nest.map %even, %odd : f32[i, m] (function="add")
    nest.store %y, %sum (at=N * m + i)
  }
}
