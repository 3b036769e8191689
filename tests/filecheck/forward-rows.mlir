// RUN: ascdsl opt %s -p forward-rows | filecheck %s

// The writer moves into the reader, the load becomes a reindex, and the launches are numbered again.
// CHECK-LABEL: title="within_a_row"
// CHECK-NOT:  workspace
// CHECK:      nest.generic (fused=true) {
// CHECK-NEXT: nest.iterator (var="r", extent=M)
// CHECK-NEXT: nest.iterator (var="i", extent=N, kind="inner")
// CHECK-NEXT: nest.iterator (var="[[N:.*]]", extent=2 * N, kind="inner")
// CHECK-NEXT: nest.load %x
// CHECK-NEXT: %e = nest.map
// CHECK-NEXT: nest.reindex %e : f32[i, r] (along="[[N]]", at=2 * i + 1)
// CHECK-NEXT: nest.store %y
// CHECK-NOT:  nest.generic
flow.kernel (title="within_a_row") {
  %x = flow.tensor : f32[M, 2 * N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %kept = flow.tensor : f32[M, 2 * N] (title="kept", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=2 * N)
    %v = nest.load %x : f32[m, n] (at=2 * N * m + n)
    %e = nest.map %v : f32[m, n] (function="exp")
    nest.store %kept, %e (at=2 * N * m + n)
  }
  nest.generic (fused=true, launch=1, why="it reads the workspace") {
    nest.iterator (var="r", extent=M)
    nest.iterator (var="i", extent=N)
    %picked = nest.load %kept : f32[i, r] (at=2 * N * r + 2 * i + 1)
    nest.store %y, %picked (at=N * r + i)
  }
}

// The chip rearranges 32-bit elements, so a narrower row is widened, and what is picked is narrowed again.
// CHECK-LABEL: title="narrow_row"
// CHECK:      %[[WIDE:.*]] = nest.map %e : f32[{{.*}}] (function="cast")
// CHECK-NEXT: %[[PICKED:.*]] = nest.reindex %[[WIDE]] : f32[i, r]
// CHECK-NEXT: nest.map %[[PICKED]] : f16[i, r] (function="cast")
flow.kernel (title="narrow_row") {
  %x = flow.tensor : f32[M, 2 * N] (title="x")
  %y = flow.tensor : f16[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %kept = flow.tensor : f16[M, 2 * N] (title="kept", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=2 * N)
    %v = nest.load %x : f32[m, n] (at=2 * N * m + n)
    %e = nest.map %v : f16[m, n] (function="cast")
    nest.store %kept, %e (at=2 * N * m + n)
  }
  nest.generic (fused=true, launch=1, why="it reads the workspace") {
    nest.iterator (var="r", extent=M)
    nest.iterator (var="i", extent=N)
    %picked = nest.load %kept : f16[i, r] (at=2 * N * r + i)
    nest.store %y, %picked (at=N * r + i)
  }
}

// A load that runs on into the next row stays.
// CHECK-LABEL: title="beyond_a_row"
// CHECK:      nest.store %kept
// CHECK:      launch=1
// CHECK:      nest.load %kept
flow.kernel (title="beyond_a_row") {
  %x = flow.tensor : f32[M, 2 * N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %kept = flow.tensor : f32[M, 2 * N] (title="kept", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=2 * N)
    %v = nest.load %x : f32[m, n] (at=2 * N * m + n)
    %e = nest.map %v : f32[m, n] (function="exp")
    nest.store %kept, %e (at=2 * N * m + n)
  }
  nest.generic (fused=true, launch=1, why="it reads the workspace") {
    nest.iterator (var="r", extent=M)
    nest.iterator (var="i", extent=N)
    %picked = nest.load %kept : f32[i, r] (at=2 * N * r + 3 * i)
    nest.store %y, %picked (at=N * r + i)
  }
}

// So does a row that two nests read.
// CHECK-LABEL: title="two_readers"
// CHECK:      nest.store %kept
// CHECK:      nest.load %kept
// CHECK:      nest.load %kept
flow.kernel (title="two_readers") {
  %x = flow.tensor : f32[M, 2 * N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  %z = flow.tensor : f32[M, N] (title="z", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %kept = flow.tensor : f32[M, 2 * N] (title="kept", role="workspace")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=2 * N)
    %v = nest.load %x : f32[m, n] (at=2 * N * m + n)
    %e = nest.map %v : f32[m, n] (function="exp")
    nest.store %kept, %e (at=2 * N * m + n)
  }
  nest.generic (fused=true, launch=1, why="it reads the workspace") {
    nest.iterator (var="r", extent=M)
    nest.iterator (var="i", extent=N)
    %picked = nest.load %kept : f32[i, r] (at=2 * N * r + i)
    nest.store %y, %picked (at=N * r + i)
  }
  nest.generic (fused=true, launch=1, why="it reads the workspace") {
    nest.iterator (var="r", extent=M)
    nest.iterator (var="i", extent=N)
    %picked = nest.load %kept : f32[i, r] (at=2 * N * r + 2 * i)
    nest.store %z, %picked (at=N * r + i)
  }
}
