// RUN: ascdsl opt %s -p allocate | filecheck %s

flow.kernel (title="product") {
  %x = flow.tensor : f16[4096] (title="x")
  %y = flow.tensor : f16[4096] (title="y", role="out")
  flow.task (title="map") {
    flow.for (var="i", stop=4, slot=i % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f16 (size=2048)
      vec.load %in, %x (at=[0, 1024 * i], length=2048)
      %a = vec.buffer : f32 (size=4096)
      vec.Cast %a, %in (mode="NONE", count=1024)
      %b = vec.buffer : f32 (size=4096)
      vec.Exp %b, %a (count=1024)
      %c = vec.buffer : f32 (size=4096)
      vec.Mul %c, %a, %b (count=1024)
      %out = vec.buffer : f16 (size=2048)
      vec.Cast %out, %c (mode="RINT", count=1024)
      vec.store %y, %out (at=[1024 * i, 0], length=2048)
    }
  }
}
// CHECK: flow.task (title="map", footprint=16896)
// CHECK: flow.let (var="slot", value=i % 2)
// CHECK: %in = vec.buffer : f16 (size=2048, address=2048 * slot,

// The two factors start 256 bytes apart, modulo 512, and the product overwrites one of them.
// CHECK: %a = vec.buffer : f32 (size=4096, address=8448,
// CHECK: %b = vec.buffer : f32 (size=4096, address=12800,
// CHECK: %c = vec.buffer : f32 (size=4096, address=8448,
// CHECK: %out = vec.buffer : f16 (size=2048, address=2048 * slot + 4096,
