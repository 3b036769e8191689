// RUN: ascdsl opt %s -p select-instructions,assign-layouts | ascdsl opt - | filecheck %s

// Rows are padded for the narrowest type that is copied. Each axis along the lanes has its own pitch, and
// long rows are padded to whole repeats.
// CHECK-LABEL: title="pitches"
// CHECK: %a = tile.load %x : f32[m, d] layout(strides=[320, 1], elements=1280, pitch=320)
// CHECK: %b = tile.load %h : f16[m, r] layout(strides=[32, 1], elements=128, pitch=32)
// CHECK: %top = tile.reduce %a : f32[m] layout(strides=[1], elements=4)
flow.kernel (title="pitches") {
  %x = flow.tensor : f32[4, 300] (title="x", role="inout")
  %h = flow.tensor : f16[4, 20] (title="h", role="inout")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="d", size=300, whole=true, lanes=true)
    tile.axis (var="r", size=20, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="d", value=300)
    flow.let (var="r", value=20)
    %a = tile.load %x : f32[m, d] (strides=[300, 1])
    %b = tile.load %h : f16[m, r] (strides=[20, 1])
    %top = tile.reduce %a : f32[m] (function="max")
    tile.store %x, %top (strides=[1])
    tile.store %h, %b (strides=[20, 1])
  }
}

// `aligned` is granted only where every copy can start its rows on blocks: 264 bytes are no whole blocks.
// CHECK-LABEL: title="granted"
// CHECK: i8[m, n] layout(strides=[264, 1]
// CHECK-LABEL: title="not_granted"
// CHECK: i8[m, n] layout(strides=[320, 1]
flow.kernel (title="aligned") {
  %x = flow.tensor : i8[4, 300] (title="x", role="inout")
  flow.let (var="m", value=4)
  flow.let (var="n", value=264)
  flow.task (title="granted") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=264, whole=true, aligned=1)
    %a = tile.load %x : i8[m, n] (strides=[264, 1])
    tile.store %x, %a (strides=[264, 1])
  }
  flow.task (title="not_granted", launch=1) {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=264, whole=true, aligned=1)
    %a = tile.load %x : i8[m, n] (strides=[300, 1])
    tile.store %x, %a (strides=[300, 1])
  }
}

// A number for each row fills blocks, once, outside the loop. Rows of whole pairs of repeats get two copies.
// CHECK-LABEL: title="blocks"
// CHECK:      %r_blocks = tile.relayout %r : f32[m] layout(strides=[16], elements=64, blocks=2) (by="brcb")
// CHECK-NEXT: flow.for
// CHECK-NEXT:   tile.load
// CHECK-NEXT:   tile.instruction %a, %r_blocks
// CHECK-NEXT:   tile.instruction %d, %r_blocks
// A constant is written straight into its blocks.
// CHECK-NEXT:   tile.instruction : f32 layout(elements=16, blocks=2) (instruction="Duplicate", scalar=3.0)
// CHECK-NEXT:   (instruction="Div")
flow.kernel (title="blocks") {
  %x = flow.tensor : f32[3, 4, 128] (title="x", role="inout")
  %w = flow.tensor : f32[4] (title="w")
  flow.task (title="t") {
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="n", size=128, whole=true)
    flow.let (var="m", value=4)
    flow.let (var="n", value=128)
    %r = tile.load %w : f32[m] (strides=[1])
    %three = tile.constant : f32 (value=3.0)
    flow.for (var="i", stop=3) {
      %a = tile.load %x : f32[m, n] (offset=512 * i, strides=[128, 1])
      %d = tile.map %a, %r : f32[m, n] (function="sub")
      %p = tile.map %d, %r : f32[m, n] (function="mul")
      %q = tile.map %p, %three : f32[m, n] (function="true_div")
      tile.store %x, %q (offset=512 * i, strides=[128, 1])
    }
  }
}

// CHECK-LABEL: title="contiguous"
// CHECK:      %a = tile.load %x : f32[m, n] layout(strides=[5, 1], elements=96, contiguous=true)
// CHECK:      %b_copies = tile.relayout %b : f32[n] layout(strides=[1], elements=40, copies=8) (by="gather")
// CHECK-NEXT: tile.instruction %a, %b_copies : f32[m, n] layout(strides=[5, 1], elements=96, contiguous=true)
flow.kernel (title="contiguous") {
  %x = flow.tensor : f32[16, 5] (title="x", role="inout")
  %w = flow.tensor : f32[5] (title="w")
  flow.task (title="t") {
    tile.axis (var="m", size=16, contiguous=true)
    tile.axis (var="n", size=5, whole=true)
    flow.let (var="m", value=16)
    flow.let (var="n", value=5)
    %a = tile.load %x : f32[m, n] (strides=[5, 1])
    %b = tile.load %w : f32[n] (strides=[1])
    %sum = tile.map %a, %b : f32[m, n] (function="add")
    tile.store %x, %sum (strides=[5, 1])
  }
}

// What no copy can bring into rows is staged as it lies in memory. Bytes are gathered as f16.
// CHECK-LABEL: title="staged"
// CHECK:      %a = tile.load %x : i8[m, n] layout(strides=[1, 3], elements=120, order=[1, 0])
// CHECK-NEXT: f16[m, n] layout(strides=[1, 3], elements=120, order=[1, 0]) (instruction="Cast"
// CHECK-NEXT: f16[m, n] layout(strides=[40, 1], elements=120, pitch=40) (by="gather")
// CHECK-NEXT: f32[m, n] layout(strides=[40, 1], elements=120, pitch=40) (instruction="Cast"
// A store whose mask cuts into a block is shifted, so that the first element inside starts a block.
// CHECK-NEXT: f32[m, n] layout(strides=[48, 1], offset=5, elements=144) (by="gather")
// CHECK-NEXT: tile.store
flow.kernel (title="staged") {
  %x = flow.tensor : i8[40, 3] (title="x")
  %y = flow.tensor : f32[3, 37] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="m", size=3, whole=true)
    tile.axis (var="n", size=40, whole=true)
    flow.let (var="m", value=3)
    flow.let (var="n", value=40)
    %a = tile.load %x : i8[m, n] (strides=[1, 3])
    %wide = tile.map %a : f32[m, n] (function="cast")
    tile.store %y, %wide (offset=-3, strides=[37, 1], masks=[[-3, [0, 1], 37]])
  }
}

// CHECK-LABEL: title="views"
flow.kernel (title="views") {
  %x = flow.tensor : f32[2, 4, 64] (title="x", role="inout")
  flow.task (title="t") {
    tile.axis (var="p", size=2, whole=true)
    tile.axis (var="m", size=4, whole=true)
    tile.axis (var="d", size=64, whole=true, lanes=true)
    tile.axis (var="r", size=16, whole=true, lanes=true)
    tile.axis (var="q", size=2, whole=true)
    flow.let (var="p", value=2)
    flow.let (var="m", value=4)
    flow.let (var="d", value=64)
    flow.let (var="r", value=16)
    flow.let (var="q", value=2)
    %a = tile.load %x : f32[p, m, d] (strides=[256, 64, 1])

    // A part, and a slice that starts on a block, are read where they lie. Any other is gathered.
    // CHECK:      %second = tile.part %a : f32[m, d] layout(strides=[64, 1], offset=256, pitch=64)
    // CHECK-NEXT: %slice = tile.reindex %second : f32[m, r] layout(strides=[64, 1], offset=288, pitch=16)
    // CHECK-NEXT: %odd = tile.reindex %second : f32[m, r] layout(strides=[64, 2], offset=257)
    // CHECK-NEXT: %odd_gathered = tile.relayout %odd : f32[m, r] layout(strides=[16, 1], elements=64, pitch=16) (by="gather")
    // CHECK-NEXT: %sum = tile.instruction %slice, %odd_gathered
    %second = tile.part %a : f32[m, d] (index=1)
    %slice = tile.reindex %second : f32[m, r] (offset=32, strides=[0, 1])
    %odd = tile.reindex %second : f32[m, r] (offset=1, strides=[0, 2])
    %sum = tile.map %slice, %odd : f32[m, r] (function="add")

    // CHECK-NEXT: %planes = tile.join %sum, %slice : f32[p, m, r] layout(strides=[64, 16, 1], elements=128, pitch=16)
    %planes = tile.join %sum, %slice : f32[p, m, r]
    tile.store %x, %planes (strides=[64, 16, 1])

    // Parts that are to be interleaved are stacked first.
    // CHECK:      %pairs = tile.join %sum, %sum : f32[m, r, q] layout(strides=[16, 1, 64], elements=128, order=[2, 0, 1])
    // CHECK-NEXT: (by="gather")
    %pairs = tile.join %sum, %sum : f32[m, r, q]
    tile.store %x, %pairs (offset=256, strides=[32, 2, 1])
  }
}
