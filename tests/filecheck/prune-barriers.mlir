// RUN: ascdsl opt %s -p prune-barriers | filecheck %s

// The halves of one buffer do not meet. Of two barriers in a row, one is enough.
// CHECK-LABEL: title="halves"
// CHECK:      vec.Abs
// CHECK-NEXT: vec.Exp
// CHECK-NEXT: vec.barrier
// CHECK-NEXT: vec.Ln
flow.kernel (title="halves") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=512, address=0)
    vec.Abs %a, %a (count=64)
    vec.barrier
    vec.Exp %a, %a (at=[64, 64], count=64)
    vec.barrier
    vec.barrier
    vec.Ln %a, %a (count=65)
  }
}

// Two writes to one block keep their barrier, though they share no byte.
// CHECK-LABEL: title="one_block"
// CHECK: vec.barrier
flow.kernel (title="one_block") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=32, address=0)
    vec.Duplicate %a (scalar=1.0, mask=4)
    vec.barrier
    vec.Duplicate %a (scalar=2.0, bits=[240, 0])
  }
}

// CHECK-LABEL: title="open_extent"
// CHECK: vec.barrier
flow.kernel (title="open_extent") {
  flow.parameter (var="N")
  flow.task (title="t") {
    vec.barrier
  }
}

// Flags that go round through another pipe order the two already.
// CHECK-LABEL: title="round_trip"
// CHECK-NOT: vec.barrier
// CHECK: vec.Exp
flow.kernel (title="round_trip") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256, address=0)
    vec.Abs %a, %a (count=64)
    vec.set (event="V_MTE2")
    vec.wait (event="V_MTE2")
    vec.set (event="MTE2_V")
    vec.wait (event="MTE2_V")
    vec.barrier
    vec.Exp %a, %a (count=64)
  }
}

// Needed for some values of the scalar, and of the index.
// CHECK-LABEL: title="run_time"
// CHECK:      flow.if
// CHECK-NEXT:   vec.Abs
// CHECK-NEXT: }
// CHECK-NEXT: vec.barrier
// CHECK-NEXT: vec.Exp
// CHECK-NEXT: flow.read
// CHECK-NEXT: vec.barrier
// CHECK-NEXT: vec.Ln
// CHECK-NEXT: vec.Sqrt
flow.kernel (title="run_time") {
  %index = flow.tensor : i32[1] (title="index")
  flow.parameter (var="n", kind="i32")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=512, address=0)
    %b = vec.buffer : f32 (size=512, address=512)
    flow.if (condition=n == 12345) {
      vec.Abs %a, %a (count=64)
    }
    vec.barrier
    vec.Exp %a, %a (count=64)
    flow.read %index (var="k", at=0)
    vec.barrier
    vec.Ln %a, %a (at=[64 * (k % 2), 64 * (k % 2)], count=64)
    vec.barrier
    vec.Sqrt %b, %b (count=64)
  }
}

// A billion trips. One barrier orders each after the last. Only one trip, on one core, needs another.
// CHECK-LABEL: title="one_trip_in_a_billion"
// CHECK:      flow.for
// CHECK-NEXT:   vec.Abs
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Exp
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Ln
flow.kernel (title="one_trip_in_a_billion") {
  flow.task (title="t", cores=3) {
    %a = vec.buffer : f32 (size=512, address=0)
    %b = vec.buffer : f32 (size=512, address=512)
    flow.for (var="i", start=core(), stop=1000000000, step=3) {
      vec.barrier
      vec.Abs %a, %a (count=select(i == 123456790, 65, 64))
      vec.barrier
      vec.Exp %a, %a (at=[64, 64], count=64)
      vec.barrier
      vec.Ln %b, %b (at=[64 * (i // 3 % 2), 64 * (i // 3 % 2)], count=64)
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
      vec.barrier
      vec.Abs %a, %a (count=64)
    }
  }
}
