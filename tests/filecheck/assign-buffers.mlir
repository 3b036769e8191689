// RUN: ascdsl opt %s -p select-instructions,assign-layouts,assign-buffers | ascdsl opt - | filecheck %s

// The total takes over the buffer of its first value, and each trip adds to it in place.
// CHECK-LABEL: title="accumulate"
// CHECK:      tile.instruction_into [[SUM:%\w+]] (instruction="Duplicate"
// CHECK-NEXT: flow.for (var="i", stop=4) {
// CHECK:        tile.load_into %x, [[ROW:%\w+]]
// CHECK-NEXT:   tile.instruction_into [[SUM]], [[SUM]], [[ROW]] (instruction="Add")
// CHECK-NEXT: }
// CHECK-NEXT: tile.store %y, [[SUM]]
flow.kernel (title="accumulate") {
  %x = flow.tensor : f32[4] (title="x")
  %y = flow.tensor : f32 (title="y", role="out")
  flow.task (title="t") {
    %zero = tile.constant : f32 (value=0.0)
    %total = flow.for %zero : f32 (var="i", stop=4) with %sum : f32 {
      %row = tile.load %x : f32 (offset=i)
      %next = tile.map %sum, %row : f32 (function="add")
      flow.yield %next
    }
    tile.store %y, %total
  }
}

// A first value that is needed again is copied, and values that trade places go through spare buffers.
// CHECK-LABEL: title="swap"
// CHECK:      tile.instruction_into [[E:%\w+]], [[A:%\w+]] (instruction="Exp")
// CHECK:      tile.relayout_into [[P:%\w+]], [[A]] (by="copy")
// CHECK-NEXT: flow.for
// CHECK:        tile.relayout_into [[OLD_E:%\w+]], [[E]] (by="copy")
// CHECK:        tile.relayout_into [[OLD_P:%\w+]], [[P]] (by="copy")
// CHECK-NEXT:   tile.relayout_into [[P]], [[OLD_E]] (by="copy")
// CHECK-NEXT:   tile.relayout_into [[E]], [[OLD_P]] (by="copy")
// CHECK-NEXT: }
flow.kernel (title="swap") {
  %x = flow.tensor : f32 (title="x", role="inout")
  flow.task (title="t") {
    %a = tile.load %x : f32
    %e = tile.map %a : f32 (function="exp")
    %p, %q = flow.for %a, %e : f32, f32 (var="i", stop=3) with %s : f32, %t : f32 {
      flow.yield %t, %s
    }
    %sum = tile.map %p, %a : f32 (function="add")
    tile.store %x, %sum
  }
}

// The old value is read after the new one is made, so the new one cannot be written in its place.
// CHECK-LABEL: title="read_later"
// CHECK:      flow.for
// CHECK:        tile.instruction_into [[NEW:%\w+]], [[OLD:%\w+]] (instruction="Exp")
// CHECK:        tile.instruction_into {{%\w+}}, [[NEW]], [[OLD]] (instruction="Sub")
// CHECK:        tile.relayout_into [[OLD]], [[NEW]] (by="copy")
flow.kernel (title="read_later") {
  %y = flow.tensor : f32[3] (title="y", role="out")
  flow.task (title="t") {
    %zero = tile.constant : f32 (value=0.0)
    %last = flow.for %zero : f32 (var="i", stop=3) with %old : f32 {
      %new = tile.map %old : f32 (function="exp")
      %gain = tile.map %new, %old : f32 (function="sub")
      tile.store %y, %gain (offset=i)
      flow.yield %new
    }
  }
}

// A branch that may leave a value as it is works in that value's buffer, and its other side is empty.
// CHECK-LABEL: title="branch"
// CHECK:      tile.instruction_into [[E:%\w+]], {{%\w+}} (instruction="Exp")
// CHECK-NEXT: flow.if (condition=N) {
// CHECK-NEXT:   tile.instruction_into [[E]], [[E]] (instruction="Sqrt")
// CHECK-NEXT: }
// CHECK-NEXT: tile.store %x, [[E]]
flow.kernel (title="branch") {
  %x = flow.tensor : f32 (title="x", role="inout")
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = tile.load %x : f32
    %e = tile.map %a : f32 (function="exp")
    %r = flow.if : f32 (condition=N) {
      %root = tile.map %e : f32 (function="sqrt")
      flow.yield %root
    } else {
      flow.yield %e
    }
    tile.store %x, %r
  }
}

// CHECK-LABEL: title="in_a_loop"
flow.kernel (title="in_a_loop") {
  %x = flow.tensor : i32[2, N] (title="x", role="inout")
  flow.parameter (var="N")
  // CHECK: flow.define (title="fits", parameters=["size"], value={{.*}} <= 16320
  flow.define (title="fits", parameters=["size"], value=1)
  flow.largest (var="size", low=1, high=N, condition=fits(size))
  flow.task (title="t", fits="fits") {
    tile.axis (var="p", size=2, whole=true)
    tile.axis (var="n", size=size)
    flow.let (var="p", value=2)

    // An iota is counted before the loop. The trips now share buffers, so they are no longer parallel.
    // CHECK:      tile.iota_into %positions (count=n_pitch, stride=3)
    // CHECK-NEXT: flow.for (var="start", stop=N, step=size) {
    flow.for (var="start", stop=N, step=size, parallel=true) {
      flow.let (var="n", value=min(size, N - start))
      %steps = tile.iota : i32[n] (stride=3)
      %a = tile.load %x : i32[p, n] (offset=start, strides=[N, 1])

      // A part is a view. A join copies each part to its place.
      // CHECK:      [[PART:%\w+]] = tile.view %a : i32[n] layout(strides=[1], offset=n_pitch, pitch=n_pitch)
      // CHECK:      tile.relayout_into {{%\w+}}, [[PART]] (by="copy", disjoint=1)
      // CHECK-NEXT: tile.view %both : i32[n] layout(strides=[1], offset=n_pitch, pitch=n_pitch)
      // CHECK-NEXT: tile.relayout_into {{%\w+}}, %steps (by="copy", disjoint=1)
      %second = tile.part %a : i32[n] (index=1)
      %both = tile.join %second, %steps : i32[p, n]

      // What is stored twice, or was loaded, is first copied to a buffer that only its store reads.
      // CHECK:      tile.relayout_into [[COPY:%\w+]], [[BOTH:%\w+]] (by="copy")
      // CHECK-NEXT: tile.store %x, [[BOTH]]
      // CHECK-NEXT: tile.store %x, [[COPY]]
      tile.store %x, %both (offset=start, strides=[N, 1])
      tile.store %x, %both (offset=start, strides=[N, 1])
    }
  }
}

// Rows of 20 are read in whole blocks, which for the last row would pass the end of the buffer.
// CHECK-LABEL: title="slice"
// CHECK: %a = vec.buffer : f32 (size=1024
flow.kernel (title="slice") {
  %x = flow.tensor : f32[128] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="d", size=128, whole=true)
    tile.axis (var="r", size=20, whole=true)
    flow.let (var="d", value=128)
    flow.let (var="r", value=20)
    %a = tile.load %x : f32[d] (strides=[1])
    %end = tile.reindex %a : f32[r] (offset=104, strides=[1])
    tile.store %x, %end (strides=[1])
  }
}
