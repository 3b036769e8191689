// RUN: ascdsl opt %s -p fold | filecheck %s

flow.kernel (title="fixed") {
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N", fixed=640)
  flow.define (title="fits", parameters=["n"], value=4 * n <= 1000)
  flow.largest (var="repeats", low=1, high=N // 64, condition=fits(64 * repeats))
  flow.if (condition=fits(N)) {
    flow.task (title="whole") {
      vec.barrier
    }
  } else {
    flow.task (title="pieces") {
      %a = vec.buffer : f32 (size=1024, address=0)
      vec.Duplicate %a (scalar=1.0, mask=64, repeats=repeats)
      vec.Duplicate %a (scalar=2.0, mask=N % 64)
      flow.for (var="i", stop=N // 640) {
        vec.store %y, %a (at=[640 * i, 0], length=256 * repeats)
      }
    }
  }
}
// CHECK:      flow.parameter (var="N", fixed=640)
// CHECK-NEXT: flow.task (title="pieces") {
// CHECK-NEXT:   vec.buffer
// CHECK-NEXT:   vec.Duplicate %a (scalar=1.0, mask=64, repeats=3)
// CHECK-NEXT:   vec.store %y, %a (length=768)
// CHECK-NEXT: }

// Cheap arithmetic moves to the core. A division by a run-time value stays on the host.
flow.kernel (title="open") {
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  flow.parameter (var="G", kind="dim")
  flow.if (condition=0 < N) {
    flow.let (var="share", value=N // G)
    flow.let (var="bytes", value=4 * share)
    flow.task (title="map") {
      %a = vec.buffer : f32 (size=1024, address=0)
      vec.store %y, %a (length=bytes)
    }
  }
}
// CHECK:      flow.let (var="share", value=N // G)
// CHECK-NEXT: flow.task (title="map") {
// CHECK-NEXT:   flow.let (var="bytes", value=4 * share)
