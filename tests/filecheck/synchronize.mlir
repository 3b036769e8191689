// RUN: ascdsl opt %s -p synchronize | filecheck %s
// RUN: ascdsl opt %s -p synchronize,prune-barriers | filecheck %s

// Each buffer goes to the next pipe and comes back, with a flag for each slot.
// CHECK-LABEL: title="chain"
// CHECK:      vec.set (event="V_MTE2")
// CHECK-NEXT: vec.set (event="V_MTE2", id=1)
// CHECK-NEXT: vec.set (event="MTE3_V")
// CHECK-NEXT: vec.set (event="MTE3_V", id=1)
// CHECK-NEXT: flow.for
// CHECK:        vec.wait (event="V_MTE2", id=slot)
// CHECK-NEXT:   vec.load %in
// CHECK-NEXT:   vec.load %other
// CHECK-NEXT:   vec.set (event="MTE2_V", id=slot)
// CHECK-NEXT:   vec.wait (event="MTE2_V", id=slot)
// The last trip's Add may still be reading %a. Exp and Abs are independent.
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Exp
// CHECK-NEXT:   vec.Abs
// CHECK-NEXT:   vec.set (event="V_MTE2", id=slot)
// CHECK-NEXT:   vec.wait (event="MTE3_V", id=slot)
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Add
// CHECK-NEXT:   vec.set (event="V_MTE3", id=slot)
// CHECK-NEXT:   vec.wait (event="V_MTE3", id=slot)
// Those flags already put the store after the load of the same tensor.
// CHECK-NEXT:   vec.store
// CHECK-NEXT:   vec.set (event="MTE3_V", id=slot)
// CHECK-NEXT: }
// CHECK-NEXT: vec.wait (event="V_MTE2")
// CHECK-NEXT: vec.wait (event="V_MTE2", id=1)
// CHECK-NEXT: vec.wait (event="MTE3_V")
// CHECK-NEXT: vec.wait (event="MTE3_V", id=1)
// CHECK-NEXT: }
flow.kernel (title="chain") {
  %x = flow.tensor : f32[4096] (title="x", role="inout")
  %w = flow.tensor : f32[4096] (title="w")
  flow.task (title="t") {
    flow.for (var="i", stop=4) {
      flow.let (var="slot", value=i % 2)
      %in = vec.buffer : f32 (size=4096, address=4096 * slot, partition=0, slot=slot)
      %other = vec.buffer : f32 (size=4096, address=4096 * slot + 8192, partition=1, slot=slot)
      %out = vec.buffer : f32 (size=4096, address=4096 * slot + 16384, partition=2, slot=slot)
      %a = vec.buffer : f32 (size=4096, address=24576, partition=3)
      %b = vec.buffer : f32 (size=4096, address=28672, partition=4)
      vec.load %in, %x (at=[0, 1024 * i], length=4096)
      vec.load %other, %w (at=[0, 1024 * i], length=4096)
      vec.Exp %a, %in (count=1024)
      vec.Abs %b, %other (count=1024)
      vec.Add %out, %a, %b (count=1024)
      vec.store %x, %out (at=[1024 * i, 0], length=4096, once=true)
    }
  }
}

// What happens once needs no flag back, and a buffer may pass through three pipes.
// CHECK-LABEL: title="once"
// CHECK:      flow.task
// CHECK-NEXT: vec.buffer
// CHECK-NEXT: vec.load
// CHECK-NEXT: vec.set (event="MTE2_V")
// CHECK-NEXT: vec.wait (event="MTE2_V")
// CHECK-NEXT: vec.Exp
// CHECK-NEXT: vec.set (event="V_MTE3")
// CHECK-NEXT: vec.wait (event="V_MTE3")
// CHECK-NEXT: vec.store
// CHECK-NEXT: }
flow.kernel (title="once") {
  %x = flow.tensor : f32[8] (title="x", role="inout")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=32, address=0)
    vec.load %a, %x (length=32)
    vec.Exp %a, %a (count=8)
    vec.store %x, %a (length=32)
  }
}

// Two loops that use one partition share its flags, so the second's first load overlaps the first's last trip.
// CHECK-LABEL: title="two_passes"
// CHECK:      vec.Exp
// CHECK-NEXT: vec.set (event="V_MTE2", id=i % 2)
// CHECK-NEXT: }
// CHECK-NEXT: flow.for
// CHECK-NEXT: vec.buffer
// CHECK-NEXT: vec.wait (event="V_MTE2", id=(N + i) % 2)
flow.kernel (title="two_passes") {
  %x = flow.tensor : f32[8] (title="x")
  flow.parameter (var="N")
  flow.task (title="t") {
    flow.for (var="i", stop=N) {
      %a = vec.buffer : f32 (size=32, address=32 * (i % 2), partition=0, slot=i % 2)
      vec.load %a, %x (length=32)
      vec.Exp %a, %a (count=8)
    }
    flow.for (var="i", stop=N) {
      %b = vec.buffer : f32 (size=32, address=32 * ((N + i) % 2), partition=0, slot=(N + i) % 2)
      vec.load %b, %x (length=32)
      vec.Ln %b, %b (count=8)
    }
  }
}

// A load of what the task has stored gets a handshake, outside the loop that only loads.
// CHECK-LABEL: title="read_back"
// CHECK:      vec.store
// CHECK-NEXT: vec.set (event="MTE2_MTE3")
// CHECK-NEXT: vec.wait (event="MTE2_MTE3")
// CHECK-NEXT: vec.set (event="MTE3_MTE2")
// CHECK-NEXT: vec.wait (event="MTE3_MTE2")
// CHECK-NEXT: flow.for
// CHECK-NOT:  MTE3
flow.kernel (title="read_back") {
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=1024, address=0)
    %b = vec.buffer : f32 (size=32, address=1024)
    vec.store %y, %a (length=4 * N)
    flow.for (var="i", stop=N) {
      vec.load %b, %y (at=[0, i], length=4)
    }
  }
}

// Only a fresh load waits for the stores of earlier trips. Stores that do not say `once` wait for each other.
// CHECK-LABEL: title="not_fresh"
// CHECK-NOT:  MTE3_MTE2
// CHECK:      vec.barrier (pipe="MTE3")
// CHECK-NEXT: vec.store
// CHECK-LABEL: title="fresh"
// CHECK:      vec.wait (event="MTE3_MTE2")
// CHECK-NEXT: vec.load
flow.kernel (title="trips") {
  %s = flow.tensor : f32[9, 8] (title="s", role="inout")
  flow.task (title="not_fresh") {
    flow.for (var="i", stop=8) {
      %in = vec.buffer : f32 (size=32, address=0)
      %out = vec.buffer : f32 (size=32, address=32)
      vec.load %in, %s (at=[0, 8 * i], length=32)
      vec.Exp %out, %in (count=8)
      flow.if (condition=i % 3) {
        vec.store %s, %out (length=32)
        vec.store %s, %out (length=32)
      }
    }
  }
  flow.task (title="fresh", launch=1) {
    flow.for (var="i", stop=8) {
      %in = vec.buffer : f32 (size=32, address=0)
      %out = vec.buffer : f32 (size=32, address=32)
      vec.load %in, %s (at=[0, 8 * i], length=32, fresh=true)
      vec.Exp %out, %in (count=8)
      vec.store %s, %out (at=[8 * i + 8, 0], length=32)
    }
  }
}

// A number that the scalar unit reads for an instruction is handed over at once. One for an address is not.
// CHECK-LABEL: title="scalar_read"
// CHECK:      flow.for
// CHECK-NEXT:   vec.wait (event="V_S")
// CHECK-NEXT:   flow.read %index (var="k"
// CHECK-NEXT:   vec.set (event="S_V")
// CHECK-NEXT:   vec.wait (event="S_V")
// CHECK-NEXT:   vec.set (event="V_S")
// CHECK-NEXT:   flow.let
// CHECK:        vec.Duplicate
// CHECK-NEXT:   flow.read %index (var="row"
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Abs
flow.kernel (title="scalar_read") {
  %index = flow.tensor : i32[8] (title="index")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=64, address=0)
    flow.for (var="i", stop=8) {
      flow.read %index (var="k", at=i)
      flow.let (var="next", value=k + 1)
      vec.Duplicate %a (scalar=to_real(next), count=16)
      flow.read %index (var="row", at=0)
      vec.Abs %a, %a (at=[8 * (row % 2), 8 * (row % 2)], count=8)
    }
  }
}

// CHECK-LABEL: title="barriers"
flow.kernel (title="barriers") {
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=512, address=0)
    %b = vec.buffer : f32 (size=512, address=512)

    // The halves of one buffer do not meet, but two writes to one block do.
    // CHECK:      vec.Abs
    // CHECK-NEXT: vec.Exp
    // CHECK-NEXT: vec.barrier
    // CHECK-NEXT: vec.Duplicate
    // CHECK-NEXT: vec.barrier
    // CHECK-NEXT: vec.Duplicate
    vec.Abs %a, %a (count=64)
    vec.Exp %a, %a (at=[64, 64], count=64)
    vec.Duplicate %a (scalar=1.0, mask=4)
    vec.Duplicate %a (scalar=2.0, bits=[240, 0])

    // Neither a parallel loop nor a promise needs one inside.
    // CHECK-NEXT: flow.for
    // CHECK-NEXT:   vec.Ln
    // CHECK-NEXT: }
    // CHECK-NEXT: vec.Ln
    flow.for (var="i", stop=N, parallel=true) {
      vec.Ln %b, %b (at=[8 * i, 8 * i], count=8, disjoint=1)
    }
    vec.Ln %b, %b (at=[8 * N, 8 * N], count=8, disjoint=1)

    // A loop that may have no trip leaves what came before it unordered.
    // CHECK-NEXT: flow.for
    // CHECK-NEXT:   vec.barrier
    // CHECK-NEXT:   vec.Sqrt
    // CHECK-NEXT: }
    flow.for (var="i", stop=N) {
      vec.Sqrt %a, %a (count=8)
    }

    // Both sides of a branch share one.
    // CHECK-NEXT: vec.barrier
    // CHECK-NEXT: flow.if
    // CHECK-NEXT:   vec.Relu
    // CHECK-NEXT: } else {
    // CHECK-NEXT:   vec.Abs
    flow.if (condition=N % 2) {
      vec.Relu %b, %b (count=8)
    } else {
      vec.Abs %b, %b (count=8)
    }
  }
}

// With one trip on each core, nothing is carried round the loop.
// CHECK-LABEL: title="one_trip_each"
// CHECK-NOT: vec.barrier
flow.kernel (title="one_trip_each") {
  flow.task (title="t", cores=3) {
    %a = vec.buffer : f32 (size=256, address=0)
    flow.for (var="i", start=core(), stop=3, step=3) {
      vec.Abs %a, %a (count=64)
    }
  }
}

// CHECK-LABEL: title="by_hand"
// CHECK-NOT: vec.barrier
flow.kernel (title="by_hand") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256, address=0)
    vec.Abs %a, %a (count=64)
    vec.set (event="V_S")
    vec.wait (event="V_S")
    vec.Abs %a, %a (count=64)
  }
}
