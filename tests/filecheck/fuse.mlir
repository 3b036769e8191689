// RUN: ascdsl opt %s -p fuse | filecheck %s

// A reduction that is broadcast back along its row stays in its user's nest, and a second output joins them.
// CHECK-LABEL: title="one_nest"
// CHECK:      nest.generic (fused=true) {
// CHECK-NEXT: nest.iterator (var="m", extent=M)
// CHECK-NEXT: nest.iterator (var="n", extent=N, kind="reducing")
// CHECK-NEXT: nest.load
// CHECK-NEXT: nest.reduce
// CHECK-NEXT: nest.map
// CHECK-NEXT: nest.store %y
// CHECK-NEXT: nest.store %z
// CHECK-NOT:  nest.generic
flow.kernel (title="one_nest") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  %z = flow.tensor : f32[M] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    %shifted = nest.map %v, %top : f32[m, n] (function="sub")
    nest.store %y, %shifted (at=N * m + n)
    nest.store %z, %top (at=m)
  }
}

// A reduction over other axes is kept by an earlier launch.
// CHECK-LABEL: title="other_axes"
// CHECK:      %rows_kept = flow.tensor : f32[M] (title="rows_kept", role="workspace")
// CHECK:      nest.store %rows_kept, {{.*}} (at=m
// CHECK:      nest.generic (fused=true, launch=1, why="it needs a reduction over other axes first (line 7)")
// CHECK-NEXT: nest.iterator (var="m", extent=M, kind="reducing")
// CHECK-NEXT: nest.load %rows_kept : f32[m]
flow.kernel (title="other_axes") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32 (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %rows = nest.reduce %v : f32[m] (function="max", line=7)
    %all = nest.reduce %rows : f32 (function="sum")
    nest.store %y, %all
  }
}

// An iterator that runs within a reduction's rows is inner, and needs no further launch.
// CHECK-LABEL: title="slice_of_a_norm"
// CHECK-NOT:  workspace
// CHECK:      nest.iterator (var="n", extent=N, kind="reducing")
// CHECK-NEXT: nest.iterator (var="i", extent=N // 2, kind="inner")
flow.kernel (title="slice_of_a_norm") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N // 2] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    nest.iterator (var="i", extent=N // 2)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    %half = nest.load %x : f32[i, m] (at=N * m + i)
    %shifted = nest.map %half, %top : f32[i, m] (function="sub")
    nest.store %y, %shifted (at=N // 2 * m + i)
  }
}

// A reduction over a few fixed positions fits in any loops, once its iterator is whole.
// CHECK-LABEL: title="short_reduction"
// CHECK-NOT:  workspace
// CHECK:      nest.iterator (var="n", extent=N, kind="reducing")
// CHECK-NEXT: nest.iterator (var="k", extent=4, kind="whole")
flow.kernel (title="short_reduction") {
  %x = flow.tensor : f32[M, N, 4] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    nest.iterator (var="k", extent=4)
    %v = nest.load %x : f32[k, m, n] (at=4 * N * m + 4 * n + k)
    %top = nest.reduce %v : f32[m, n] (function="max")
    %sum = nest.reduce %top : f32[m] (function="sum")
    nest.store %y, %sum (at=m)
  }
}

// So is a short iterator along which a store only repeats a row's result.
// CHECK-LABEL: title="repeated_result"
// CHECK:      nest.iterator (var="k", extent=8, kind="whole")
flow.kernel (title="repeated_result") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, 8] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    nest.iterator (var="k", extent=8)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    nest.store %y, %top (at=8 * m + k)
  }
}

// Outputs that disagree about what a row is get a nest each, in one launch.
// CHECK-LABEL: title="both_directions"
// CHECK:      nest.iterator (var="n", extent=N, kind="reducing")
// CHECK:      nest.store %y
// CHECK:      nest.generic (fused=true) {
// CHECK-NEXT: nest.iterator (var="m", extent=M, kind="reducing")
// CHECK:      nest.store %z
flow.kernel (title="both_directions") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  %z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %rows = nest.reduce %v : f32[m] (function="max")
    %columns = nest.reduce %v : f32[n] (function="max")
    nest.store %y, %rows (at=m)
    nest.store %z, %columns (at=n)
  }
}

// Two nests might add up one float sum in different orders, so one that a later launch needs too is kept.
// CHECK-LABEL: title="shared_sum"
// CHECK:      function="sum"
// CHECK-NEXT: nest.store %y
// CHECK-NEXT: nest.store %sums_kept
// CHECK-NOT:  function="sum"
// CHECK:      nest.store %z
flow.kernel (title="shared_sum") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  %w = flow.tensor : f32[K] (title="w")
  %z = flow.tensor : f32[M] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  flow.parameter (var="K")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    nest.iterator (var="k", extent=K)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %sums = nest.reduce %v : f32[m] (function="sum")
    %u = nest.load %w : f32[k] (at=k)
    %top = nest.reduce %u : f32 (function="max")
    %both = nest.map %sums, %top : f32[m] (function="add")
    nest.store %y, %sums (at=m)
    nest.store %z, %both (at=m)
  }
}

// Nests are put in the order that their loads need, whatever order they are written in.
// CHECK-LABEL: title="in_order"
// CHECK:      nest.generic (fused=true) {
// CHECK:      nest.store %w
// CHECK:      nest.generic (fused=true, launch=1
// CHECK:      nest.store %y
flow.kernel (title="in_order") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %w = flow.tensor : f32[N] (title="w", role="workspace")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %w : f32[n] (at=n)
    nest.store %y, %v (at=n)
  }
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %w, %v (at=n)
  }
}

// An inout that is read only where it is written needs no copy.
// CHECK-LABEL: title="update_in_place"
// CHECK-NOT:  workspace
// CHECK:      nest.generic (fused=true) {
// CHECK-NOT:  nest.generic
// CHECK:      nest.store %x
flow.kernel (title="update_in_place") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    %e = nest.map %v : f32[n] (function="exp")
    nest.store %x, %e (at=n)
  }
}

// Old values that another tile would overwrite are copied out first.
// CHECK-LABEL: title="shift_in_place"
// CHECK:      nest.load %x : f32[n] (at=n + 1)
// CHECK-NEXT: nest.store %old_kept
// CHECK:      nest.generic (fused=true, launch=1, why="an update in place must wait until the old values have been read")
// CHECK:      nest.load %old_kept
// CHECK-NEXT: nest.store %x
flow.kernel (title="shift_in_place") {
  %x = flow.tensor : f32[N + 1] (title="x", role="inout")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %old = nest.load %x : f32[n] (at=n + 1)
    nest.store %x, %old (at=n)
  }
}

// A later turn gets a later launch.
// CHECK-LABEL: title="turns"
// CHECK:      nest.store %x, {{.*}} (at=n)
// CHECK:      nest.generic (fused=true, launch=1
// CHECK:      nest.store %x, {{.*}} (at=n + 1, turn=1)
flow.kernel (title="turns") {
  %x = flow.tensor : f32[N + 1] (title="x", role="inout")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %one = nest.constant : f32 (value=1.0)
    nest.store %x, %one (at=n + 1, turn=1)
    nest.store %x, %one (at=n)
  }
}

// An update of indexed rows takes its indices in order.
// CHECK-LABEL: title="repeated_indices"
// CHECK:      nest.iterator (var="m", extent=M, kind="sequential")
// CHECK-NEXT: nest.iterator (var="n", extent=N)
flow.kernel (title="repeated_indices") {
  %c = flow.tensor : f32[R, N] (title="c", role="inout")
  %i = flow.tensor : i32[M] (title="i")
  flow.parameter (var="R")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %old = nest.load %c, %i : f32[m, n] (at=n, index_at=m, rows=R, row_stride=N, fresh=true)
    %new = nest.map %old : f32[m, n] (function="exp")
    nest.store %c, %new, %i (at=n, index_at=m, rows=R, row_stride=N)
  }
}

// A store of what is already there goes, and so does one of no elements.
// CHECK-LABEL: title="nothing_to_do"
// CHECK-NOT:  nest.generic
flow.kernel (title="nothing_to_do") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  %y = flow.tensor : f32[0] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    nest.iterator (var="i", extent=0)
    %v = nest.load %x : f32[n] (at=n)
    nest.store %x, %v (at=n)
    %one = nest.constant : f32 (value=1.0)
    nest.store %y, %one (at=i)
  }
}
