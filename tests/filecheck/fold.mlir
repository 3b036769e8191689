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
// CHECK-LABEL: title="fixed"
// CHECK:      flow.parameter (var="N", fixed=640)
// CHECK-NEXT: flow.task (title="pieces") {
// CHECK-NEXT:   vec.buffer
// CHECK-NEXT:   vec.Duplicate %a (scalar=1.0, mask=64, repeats=3)
// CHECK-NEXT:   vec.store %y, %a (length=768)
// CHECK-NEXT: }

// A fixed extent decides a function for every value of the others, and so rules out a variant.
flow.kernel (title="ruled_out") {
  flow.parameter (var="M")
  flow.parameter (var="N", fixed=64)
  flow.define (title="fits", parameters=["rows"], value=bytes <= 1000 && rows <= 1000) where {
    flow.let (var="bytes", value=4 * align(N * rows, 8))
  }
  flow.let (var="rows_applies", value=fits(min(M, 1)))
  flow.if (condition=rows_applies && fits(M)) {
    flow.task (title="rows") { vec.barrier }
  }
  flow.if (condition=not(rows_applies)) {
    flow.task (title="streamed") { vec.barrier }
  }
}
// CHECK-LABEL: title="ruled_out"
// CHECK:      flow.if (condition=fits(M)) {
// CHECK-NEXT:   flow.task (title="rows")
// CHECK-NOT:  "streamed"

// A function may search, and have functions of its own. A limit that another implies is dropped.
flow.kernel (title="nested") {
  flow.parameter (var="N")
  flow.define (title="root", parameters=["n"], value=found) where {
    flow.define (title="is_below", parameters=["k"], value=k * k <= n)
    flow.largest (var="found", low=0, high=n, condition=is_below(found))
  }
  flow.define (title="fits", parameters=["n"], value=n <= 100 && 8 * n <= 100)
  flow.let (var="seven", value=root(50))
  flow.task (title="t", cores=seven * fits(N)) { vec.barrier }
}
// CHECK-LABEL: title="nested"
// CHECK-NOT:  "root"
// CHECK:      flow.define (title="fits", parameters=["n"], value=8 * n <= 100)
// CHECK-NEXT: flow.task (title="t", cores=7 * fits(N))

// A loop with no trip goes, and one that counts down stays. A remainder that the ranges decide is a number.
// CHECK-LABEL: title="loops"
// CHECK-NOT:  vec.Exp
// CHECK:      flow.for (var="i", start=3, stop=-1, step=-1) {
// CHECK:      flow.for (var="i", stop=4) {
// CHECK-NEXT:   vec.Ln %a, %a (count=8)
flow.kernel (title="loops") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256, address=0)
    flow.for (var="i", start=4, stop=4) {
      vec.Exp %a, %a (count=8)
    }
    flow.for (var="i", start=3, stop=-1, step=-1) {
      vec.Abs %a, %a (at=[8 * i, 8 * i], count=8)
    }
    flow.for (var="i", stop=4) {
      vec.Ln %a, %a (count=min(8, 100 - 8 * i))
    }
  }
}

// A branch that is dissolved leaves its names behind, so a later use of one is renamed.
// CHECK-LABEL: title="names"
// CHECK:      flow.let (var="n", value=N % 8)
// CHECK:      flow.let (var="n_next", value=N % 16)
// CHECK-NEXT: vec.Exp %a, %a (count=n_next)
flow.kernel (title="names") {
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256, address=0)
    flow.if (condition=1) {
      flow.let (var="n", value=N % 8)
      vec.Abs %a, %a (count=n)
    }
    flow.let (var="n", value=N % 16)
    vec.Exp %a, %a (count=n)
  }
}

// With its only reader gone, a load goes too, and then its buffer and the name of its length.
// CHECK-LABEL: title="dead"
// CHECK:      flow.task
// CHECK-NEXT:   %b = vec.buffer
// CHECK-NEXT:   vec.Duplicate
// CHECK-NEXT: }
flow.kernel (title="dead") {
  %x = flow.tensor : f32[N] (title="x")
  flow.parameter (var="N")
  flow.task (title="t") {
    flow.let (var="bytes", value=4 * N)
    %a = vec.buffer : f32 (size=256, address=0, partition=0)
    %b = vec.buffer : f32 (size=256, address=256, partition=1)
    vec.load %a, %x (length=bytes)
    vec.Duplicate %b (scalar=0.0, count=8)
    flow.if (condition=0) {
      vec.Add %b, %b, %a (count=8)
    }
  }
}

// Bits that turn out to be a whole word of lanes are a plain mask.
// CHECK-LABEL: title="whole_word"
// CHECK: vec.Exp %a, %a (mask=64)
flow.kernel (title="whole_word") {
  flow.parameter (var="N", fixed=8)
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256, address=0, partition=0)
    vec.Exp %a, %a (bits=[block_lanes(N), 0])
  }
}

// The rows of a tensor of offsets are folded as its extents are.
// CHECK-LABEL: title="offsets"
// CHECK: flow.tensor : i32[3] (title="bounds", role="workspace", bounds_of=32)
flow.kernel (title="offsets") {
  flow.parameter (var="N", fixed=8)
  flow.let (var="rows", value=4 * N)
  %bounds = flow.tensor : i32[3] (title="bounds", role="workspace", bounds_of=rows)
}
