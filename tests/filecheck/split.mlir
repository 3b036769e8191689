// RUN: ascdsl opt %s -p stream,split | filecheck %s
// `stream` only writes the folds of the last case, which would be long by hand.

// Each chunk leaves its state unfinished. A second launch combines the states and finishes, and what came
// after moves back.
// CHECK-LABEL: title="total"
// CHECK:      %top_kept = flow.tensor : f32[M, 6] (title="top_kept", role="workspace")
// CHECK-NEXT: task="partial results", {{.*}} chunks=6
// CHECK:      nest.fold
// CHECK-NOT:  function="abs"
// CHECK:      nest.store %top_kept, {{.*}} (at=6 * m, chunk_stride=1)
// CHECK:      nest.generic (fused=true, launch=1, {{.*}} task="store totals"
// CHECK-NOT:  nest.load %x
// CHECK:      %[[STATES:.*]] = nest.load %top_kept : f32[chunk, m] (at=chunk + 6 * m)
// CHECK-NEXT: nest.reduce %[[STATES]] : f32[m] (function="max")
// CHECK-NEXT: function="abs"
// CHECK-NEXT: nest.store %y
// CHECK:      nest.generic (fused=true, launch=2, variant="later"
flow.kernel (title="total") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  %z = flow.tensor : f32[M] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="split", on_chip=["m", "n"], single=["m"], chunks=6, cores=8) {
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
    nest.store %y, %top (at=m)
  }
  nest.generic (fused=true, launch=1, variant="later", on_chip=["m"], cores=8) {
    nest.iterator (var="m", extent=M, size=64)
    %one = nest.constant : f32 (value=1.0)
    nest.store %z, %one (at=m)
  }
}

// A store along the row is shared among the cores too, and each combines the states for itself.
// CHECK-LABEL: title="applied"
// CHECK:      task="partial results"
// CHECK:      nest.generic (fused=true, launch=1, {{.*}} task="apply totals", {{.*}} chunks=6
// CHECK:      nest.load %x
// CHECK-NEXT: nest.load %top_kept
// CHECK:      nest.store %y
// CHECK-NOT:  nest.generic
flow.kernel (title="applied") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="split", on_chip=["m", "n"], single=["m"], chunks=6, cores=8) {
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

// A total that the chunks read is overwritten only after their last launch.
// CHECK-LABEL: title="updated_total"
// CHECK:      launch=1, {{.*}} task="apply totals"
// CHECK:      launch=2, {{.*}} task="store totals"
// CHECK:      nest.store %t
flow.kernel (title="updated_total") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  %t = flow.tensor : f32[M] (title="t", role="inout")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="split", on_chip=["m", "n"], single=["m"], chunks=6, cores=8) {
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
    %old = nest.load %t : f32[m] (at=m)
    %both = nest.map %top, %old : f32[m] (function="add")
    %shifted = nest.map %v, %both : f32[m, n] (function="sub")
    nest.store %y, %shifted (at=N * m + n)
    nest.store %t, %both (at=m)
  }
}

// Other variants stay as they are.
// CHECK-LABEL: title="one_core"
// CHECK-NOT:  workspace
// CHECK:      %top = nest.fold
// CHECK:      nest.store %y, %top
flow.kernel (title="one_core") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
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
    nest.store %y, %top (at=m)
  }
}

// With more than four stages, every second one keeps its row, and the later ones start from there.
// CHECK-LABEL: title="five_stages"
// CHECK:      launch=1
// CHECK:      nest.store %[[SECOND:v1.*_kept]], {{.*}} (at=N * m + n)
// CHECK:      launch=2
// CHECK-NOT:  nest.load %x
// CHECK:      nest.load %[[SECOND]] : f32[m, n]
// CHECK:      launch=3
// CHECK:      nest.store %[[FOURTH:v3.*_kept]], {{.*}} (at=N * m + n)
// CHECK:      launch=4
// CHECK-NOT:  nest.load %x
// CHECK:      nest.load %[[FOURTH]] : f32[m, n]
flow.kernel (title="five_stages") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true, variant="v", crossing="split", on_chip=["m", "n"], single=["m"], chunks=6, cores=8) {
    nest.iterator (var="m", extent=M, size=1)
    nest.iterator (var="n", extent=N, kind="reducing", size=4096)
    %v0 = nest.load %x : f32[m, n] (at=N * m + n)
    %top0 = nest.reduce %v0 : f32[m] (function="max")
    %v1 = nest.map %v0, %top0 : f32[m, n] (function="mul")
    %top1 = nest.reduce %v1 : f32[m] (function="max")
    %v2 = nest.map %v1, %top1 : f32[m, n] (function="mul")
    %top2 = nest.reduce %v2 : f32[m] (function="max")
    %v3 = nest.map %v2, %top2 : f32[m, n] (function="mul")
    %top3 = nest.reduce %v3 : f32[m] (function="max")
    %v4 = nest.map %v3, %top3 : f32[m, n] (function="mul")
    nest.store %y, %v4 (at=N * m + n)
  }
}
