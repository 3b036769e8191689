// RUN: ascdsl opt %s -p limit-arguments | filecheck %s

// A tensor, 29 extents and four more integers are 272 bytes. The two cheapest move to the core.
flow.kernel (title="too_many") {
  %x = flow.tensor : f32[A] (title="x")
  flow.parameter (var="A")  flow.parameter (var="B")  flow.parameter (var="C")
  flow.parameter (var="D")  flow.parameter (var="E")  flow.parameter (var="F")
  flow.parameter (var="G")  flow.parameter (var="H")  flow.parameter (var="I")
  flow.parameter (var="J")  flow.parameter (var="K")  flow.parameter (var="L")
  flow.parameter (var="M")  flow.parameter (var="N")  flow.parameter (var="O")
  flow.parameter (var="P")  flow.parameter (var="Q")  flow.parameter (var="R")
  flow.parameter (var="S")  flow.parameter (var="T")  flow.parameter (var="U")
  flow.parameter (var="V")  flow.parameter (var="W")  flow.parameter (var="X")
  flow.parameter (var="Y")  flow.parameter (var="Z")  flow.parameter (var="A2")
  flow.parameter (var="B2")  flow.parameter (var="C2")
  flow.let (var="quotient", value=A // B)
  flow.let (var="twice", value=2 * A)
  flow.let (var="dearer", value=min(A, B) + max(C, D))
  flow.let (var="next", value=B + 1)
  flow.define (title="fits", value=1)
  flow.task (title="t", fits="fits") {
    %a = vec.buffer : f32 (size=256, address=0)
    vec.load %a, %x (at=[0, A + B + C + D + E + F + G + H + I + J + K + L + M + N + O + P + Q + R + S + T + U + V + W + X + Y + Z + A2 + B2 + C2], length=32)
    vec.load %a, %x (at=[0, quotient + dearer + twice], length=32)
    vec.load %a, %x (at=[0, next], length=32)
  }
}
// CHECK:      flow.let (var="quotient"
// CHECK-NEXT: flow.let (var="dearer"
// CHECK-NEXT: flow.task
// CHECK:        vec.load
// CHECK-NEXT:   flow.let (var="own_twice", value=2 * A)
// CHECK-NEXT:   vec.load %a, %x (at=[0, dearer + own_twice + quotient]
// CHECK-NEXT:   flow.let (var="own_next", value=B + 1)
// CHECK-NEXT:   vec.load %a, %x (at=[0, own_next]

// With room to spare, the host works everything out.
flow.kernel (title="few") {
  %x = flow.tensor : f32[A] (title="x")
  flow.parameter (var="A")
  flow.let (var="twice", value=2 * A)
  flow.define (title="fits", value=1)
  flow.task (title="t", fits="fits") {
    %a = vec.buffer : f32 (size=256, address=0)
    vec.load %a, %x (at=[0, A + twice], length=32)
  }
}
// CHECK-LABEL: title="few"
// CHECK:       flow.let (var="twice"
// CHECK-NOT:   own_twice
