// RUN: ascdsl opt %s -p synchronize | filecheck %s

flow.kernel (title="chain") {
  %x = flow.tensor : f32[4096] (title="x")
  %y = flow.tensor : f32[4096] (title="y", role="out")
  flow.task (title="map") {
    flow.for (var="i", stop=4, slot=i % 2, slots=2, load_slots=2) {
      flow.let (var="slot", value=i % 2)
      %in = vec.buffer : f32 (size=4096, address=4096 * slot, place=0)
      %out = vec.buffer : f32 (size=4096, address=4096 * slot + 8192, place=1)
      %a = vec.buffer : f32 (size=4096, address=16384, place=2)
      %b = vec.buffer : f32 (size=4096, address=20736, place=3)
      vec.load %in, %x (at=[0, 1024 * i], length=4096)
      vec.Exp %a, %in (count=1024)
      vec.Abs %b, %in (count=1024)
      vec.Add %out, %a, %b (count=1024)
      vec.store %y, %out (at=[1024 * i, 0], length=4096)
    }
  }
}
// CHECK:      vec.set (event="MTE3_V")
// CHECK-NEXT: vec.set (event="MTE3_V", id=1)
// CHECK-NEXT: vec.set (event="V_MTE2")
// CHECK-NEXT: vec.set (event="V_MTE2", id=1)
// CHECK-NEXT: flow.for
// CHECK:        vec.wait (event="V_MTE2", id=slot)
// CHECK-NEXT:   vec.load
// CHECK-NEXT:   vec.set (event="MTE2_V", id=slot)
// CHECK-NEXT:   vec.wait (event="MTE2_V", id=slot)

// The last trip's Add may still be reading %a. Exp and Abs are independent.
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.Exp
// CHECK-NEXT:   vec.Abs
// CHECK-NEXT:   vec.set (event="V_MTE2", id=slot)
// CHECK-NEXT:   vec.barrier
// CHECK-NEXT:   vec.wait (event="MTE3_V", id=slot)
// CHECK-NEXT:   vec.Add
// CHECK-NEXT:   vec.set (event="V_MTE3", id=slot)
// CHECK-NEXT:   vec.wait (event="V_MTE3", id=slot)
// CHECK-NEXT:   vec.store
// CHECK-NEXT:   vec.set (event="MTE3_V", id=slot)
// CHECK-NEXT: }
// CHECK-NEXT: vec.wait (event="MTE3_V")
// CHECK-NEXT: vec.wait (event="MTE3_V", id=1)
// CHECK-NEXT: vec.wait (event="V_MTE2")
// CHECK-NEXT: vec.wait (event="V_MTE2", id=1)
