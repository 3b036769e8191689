// RUN: ascdsl opt %s -p arrange | filecheck %s

// Iterators that every address treats as one are merged.
// CHECK-LABEL: title="merged"
// CHECK:      nest.generic
// CHECK-NEXT: nest.iterator (var="n", extent=M * N)
// CHECK-NEXT: nest.load %x : f32[n] (at=n)
// CHECK-NEXT: nest.store %y, %v (at=n)
flow.kernel (title="merged") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    nest.store %y, %v (at=N * m + n)
  }
}

// They are declared outermost in memory first. A value that has only one of them keeps them apart.
// CHECK-LABEL: title="ordered"
// CHECK:      nest.iterator (var="m", extent=M)
// CHECK-NEXT: nest.iterator (var="n", extent=N, kind="reducing")
flow.kernel (title="ordered") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N, kind="reducing")
    nest.iterator (var="m", extent=M)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %top = nest.reduce %v : f32[m] (function="max")
    %shifted = nest.map %v, %top : f32[m, n] (function="sub")
    nest.store %y, %shifted (at=N * m + n)
  }
}

// A sequential iterator goes outside the others, so that those fill the lanes.
// CHECK-LABEL: title="sequential_first"
// CHECK:      nest.iterator (var="n", extent=N, kind="sequential")
// CHECK-NEXT: nest.iterator (var="m", extent=M)
flow.kernel (title="sequential_first") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N, kind="sequential")
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %zero = nest.constant : f32 (value=0.0)
    %sums = nest.carry %zero : f32[m, n] (along="n") with %sum : f32[m, n] {
      %next = nest.map %sum, %v : f32[m, n] (function="add")
      flow.yield %next
    }
    nest.store %y, %sums (at=N * m + n)
  }
}

// Interleaved slices are copied as one window, which is parted and joined on the chip.
// CHECK-LABEL: title="interleaved"
// CHECK:      nest.iterator (var="part", extent=2, kind="whole")
// CHECK-NEXT: %[[WINDOW:.*]] = nest.load %x : f32[n, part] (at=2 * n + part)
// CHECK-NEXT: %even = nest.part %[[WINDOW]] : f32[n] (index=0)
// CHECK-NEXT: %odd = nest.part %[[WINDOW]] : f32[n] (index=1)
// CHECK-NEXT: %[[JOINED:.*]] = nest.join %odd, %even : f32[n, part]
// CHECK-NEXT: nest.store %y, %[[JOINED]] (at=2 * n + part)
flow.kernel (title="interleaved") {
  %x = flow.tensor : f32[2 * N] (title="x")
  %y = flow.tensor : f32[2 * N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %even = nest.load %x : f32[n] (at=2 * n)
    %odd = nest.load %x : f32[n] (at=2 * n + 1)
    nest.store %y, %odd (at=2 * n)
    nest.store %y, %even (at=2 * n + 1)
  }
}

// Pairs of 16-bit elements go as i32, and shifts part and join them.
// CHECK-LABEL: title="pairs_of_halves"
// CHECK-NOT:  kind="whole"
// CHECK:      nest.load %x : i32[n] (at=n)
// CHECK:      function="shift_right"
// CHECK:      %[[WORD:.*]] = nest.map {{.*}} : i32[n] (function="or")
// CHECK-NEXT: nest.store %y, %[[WORD]] (at=n)
flow.kernel (title="pairs_of_halves") {
  %x = flow.tensor : f16[2 * N] (title="x")
  %y = flow.tensor : f16[2 * N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=N)
    %even = nest.load %x : f16[n] (at=2 * n)
    %odd = nest.load %x : f16[n] (at=2 * n + 1)
    nest.store %y, %odd (at=2 * n)
    nest.store %y, %even (at=2 * n + 1)
  }
}

// Bits that start on a byte are read as they are.
// CHECK-LABEL: title="bits_on_a_byte"
// CHECK-NOT:  workspace
// CHECK:      nest.load %x : bool[n] (at=n + 8, bits="lsb")
flow.kernel (title="bits_on_a_byte") {
  %x = flow.tensor : u8[N + 1] (title="x")
  %y = flow.tensor : bool[8 * N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=8 * N)
    %flags = nest.load %x : bool[n] (at=n + 8, bits="lsb")
    nest.store %y, %flags (at=n)
  }
}

// Any others are unpacked by an earlier launch.
// CHECK-LABEL: title="bits_off_a_byte"
// CHECK:      nest.load %x : bool[bit] (at=bit, bits="lsb")
// CHECK-NEXT: nest.store %x_unpacked
// CHECK:      nest.generic (fused=true, launch=1, why="it needs bits that do not start on a byte to be unpacked first")
// CHECK:      nest.load %x_unpacked : bool[n] (at=n + 3)
flow.kernel (title="bits_off_a_byte") {
  %x = flow.tensor : u8[N + 1] (title="x")
  %y = flow.tensor : bool[8 * N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="n", extent=8 * N)
    %flags = nest.load %x : bool[n] (at=n + 3, bits="lsb")
    nest.store %y, %flags (at=n)
  }
}

// A mask that leaves out whole rows does not keep them apart.
// CHECK-LABEL: title="padded_rows"
// CHECK: nest.load %x : f32[n] (at=n - 6, masks={{\[\[}}n - 6, 3 * M]])
flow.kernel (title="padded_rows") {
  %x = flow.tensor : f32[M, 3] (title="x")
  %y = flow.tensor : f32[M + 2, 3] (title="y", role="out")
  flow.parameter (var="M")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M + 2)
    nest.iterator (var="n", extent=3)
    %v = nest.load %x : f32[m, n] (at=3 * m + n - 6, masks=[[m - 2, M]])
    nest.store %y, %v (at=3 * m + n)
  }
}
