// RUN: ascdsl opt %s -p allocate,synchronize,prefetch | filecheck %s

// The loads go a trip ahead with their two flags, and the set-up waits until the first is on its way.
flow.kernel (title="ahead") {
  %x = flow.tensor : f32[64 * N] (title="x")
  %y = flow.tensor : f32[64 * N] (title="y", role="out")
  flow.parameter (var="N")
  flow.let (var="cores", value=min(N, 4))
  flow.task (title="t", cores=cores) {
    %ones = vec.buffer : f32 (size=256)
    vec.Duplicate %ones (scalar=1.0, count=64)
    flow.for (var="i", start=core(), stop=N, step=cores, slot=i // cores % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f32 (size=256)
      %out = vec.buffer : f32 (size=256)
      vec.load %in, %x (at=[0, 64 * i], length=256)
      vec.Add %out, %in, %ones (count=64)
      vec.store %y, %out (at=[64 * i, 0], length=256, once=true)
    }
  }
}
// CHECK-LABEL: title="ahead"
// CHECK:      vec.set (event="V_MTE2")
// CHECK-NOT:  vec.Duplicate
// CHECK:      flow.if (condition=core() < N) {
// CHECK:        vec.wait (event="V_MTE2"
// CHECK-NEXT:   vec.load {{.*}} (at=[0, 64 * core()], length=256)
// CHECK-NEXT:   vec.set (event="MTE2_V"
// CHECK:      vec.Duplicate %ones
// CHECK:      flow.for (var="i", start=core(), stop=N, step=cores
// CHECK-NEXT:   flow.if (condition=cores + i < N) {
// CHECK:          vec.wait (event="V_MTE2", id=slot)
// CHECK-NEXT:     vec.load {{.*}} (at=[0, 64 * cores + 64 * i], length=256)
// CHECK-NEXT:     vec.set (event="MTE2_V", id=slot)
// CHECK-NEXT:   }
// CHECK-NOT:    vec.load
// CHECK:        vec.wait (event="MTE2_V", id=slot)
// CHECK:        vec.Add
// CHECK:        vec.store %y, {{.*}} (at=[64 * i, 0]

// Where the host may choose one slot, the loads lead by no trip then.
flow.kernel (title="one_slot_or_two") {
  %x = flow.tensor : f32[64 * N] (title="x")
  flow.parameter (var="N")
  flow.let (var="spare", value=min(N // 8, 1))
  flow.task (title="t", cores=4) {
    %sum = vec.buffer : f32 (size=256)
    vec.Duplicate %sum (scalar=0.0, count=64)
    flow.for (var="i", stop=N, slot=i % (spare + 1), slots=spare + 1, load_slots=spare + 1) {
      %in = vec.buffer : f32 (size=256)
      vec.load %in, %x (at=[0, 64 * i], length=256)
      vec.Add %sum, %sum, %in (count=64)
    }
  }
}
// CHECK-LABEL: title="one_slot_or_two"
// CHECK:      flow.for (var="i", stop=N,
// CHECK-NEXT:   flow.if (condition=0 < i + spare && i + spare < N) {

// Two trips that follow each other share a slot, so the second's load must wait for the first's arithmetic.
flow.kernel (title="slots_do_not_alternate") {
  %x = flow.tensor : f32[64 * N] (title="x")
  flow.parameter (var="N")
  flow.task (title="t") {
    flow.for (var="i", stop=N, slot=i // 2 % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f32 (size=256)
      vec.load %in, %x (at=[0, 64 * i], length=256)
      vec.Abs %in, %in (count=64)
    }
  }
}
// CHECK-LABEL: title="slots_do_not_alternate"
// CHECK-NOT:  flow.if

// A fresh load needs what the trip before has stored.
flow.kernel (title="fresh") {
  %x = flow.tensor : f32[64] (title="x", role="inout")
  flow.parameter (var="N", kind="dim")
  flow.task (title="t") {
    flow.for (var="i", stop=N, slot=i % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f32 (size=256)
      %out = vec.buffer : f32 (size=256)
      vec.load %in, %x (length=256, fresh=true)
      vec.Exp %out, %in (count=64)
      vec.store %x, %out (length=256)
    }
  }
}
// CHECK-LABEL: title="fresh"
// CHECK-NOT:  flow.if

// The first loads stay below the arithmetic that gives their rows, though a loop hides the reads.
flow.kernel (title="rows_from_the_chip") {
  %x = flow.tensor : f32[64 * N] (title="x")
  flow.parameter (var="N")
  flow.task (title="t") {
    %rows = vec.buffer : i32 (size=256)
    vec.Duplicate %rows (scalar=0, count=64)
    flow.for (var="i", stop=N, slot=i % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f32 (size=256)
      flow.for (var="j", stop=2, parallel=true) {
        flow.read %rows (var="row", at=j)
        vec.load %in, %x (at=[32 * j, 64 * i + row], length=128)
      }
      vec.Abs %in, %in (count=64)
    }
  }
}
// CHECK-LABEL: title="rows_from_the_chip"
// CHECK:      vec.wait (event="V_S"
// CHECK:      flow.read
// CHECK:      flow.for (var="i", stop=N,

// A read of what the trip computes does not hold back a load that has no use for it.
flow.kernel (title="read_for_a_store") {
  %x = flow.tensor : i32[64 * N] (title="x")
  %y = flow.tensor : i32[64 * N] (title="y", role="out")
  flow.parameter (var="N")
  flow.task (title="t") {
    flow.for (var="i", stop=N, slot=i % 2, slots=2, load_slots=2) {
      %in = vec.buffer : i32 (size=256)
      %out = vec.buffer : i32 (size=256)
      vec.load %in, %x (at=[0, 64 * i], length=256)
      vec.Adds %out, %in (scalar=1, count=64)
      flow.read %out (var="place", at=0)
      vec.store %y, %out (at=[place, 0], length=256)
    }
  }
}
// CHECK-LABEL: title="read_for_a_store"
// CHECK:      flow.for (var="i", stop=N,
// CHECK-NEXT:   flow.if (condition=i + 1 < N) {
