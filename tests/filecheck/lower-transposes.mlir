// RUN: ascdsl opt %s -p select-instructions,assign-layouts,group-copies,assign-buffers,lower-transposes | ascdsl opt - | filecheck %s

// Both pitches are odd. The repeats go the longer way, which is down the 128 rows.
// CHECK-LABEL: title="matrix"
// CHECK:      flow.for (var="square", stop=2
// CHECK-NEXT:   vec.TransDataTo5HD {{.*}}at=[2304 * square, 16 * square], repeats=8, blocks=[9, 3], strides=[1, 48])
flow.kernel (title="matrix") {
  %x = flow.tensor : f16[128, 32] (title="x")
  %y = flow.tensor : f16[32, 128] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=32)
    tile.axis (var="m", size=128, square=true)
    flow.let (var="n", value=32)
    flow.let (var="m", value=128)
    %a = tile.load %x : f16[n, m] (strides=[1, 32])
    tile.store %y, %a (strides=[128, 1])
  }
}

// A single repeat would add its strides.
// CHECK-LABEL: title="one_square"
// CHECK: vec.TransDataTo5HD {{.*}} blocks=[1, 1], strides=[0, 0])
flow.kernel (title="one_square") {
  %x = flow.tensor : i16[16, 16] (title="x")
  %y = flow.tensor : i16[16, 16] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=16)
    tile.axis (var="m", size=16, square=true)
    flow.let (var="n", value=16)
    flow.let (var="m", value=16)
    %a = tile.load %x : i16[n, m] (strides=[1, 16])
    tile.store %y, %a (strides=[16, 1])
  }
}

// Rows of 3 go by way of 16 chunks. The second transpose takes every third block.
// CHECK-LABEL: title="short_rows"
// CHECK:      vec.TransDataTo5HD %a_by_chunk, {{.*}} repeats=3, blocks=[1, 3], strides=[16, 1])
// CHECK-NEXT: vec.TransDataTo5HD {{.*}}, %a_by_chunk {{.*}} repeats=3, blocks=[1, 3], strides=[17, 1])
flow.kernel (title="short_rows") {
  %x = flow.tensor : f16[256, 3] (title="x")
  %y = flow.tensor : f16[3, 256] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="c", size=3, whole=true)
    tile.axis (var="m", size=256, square=true)
    flow.let (var="c", value=3)
    flow.let (var="m", value=256)
    %a = tile.load %x : f16[c, m] (strides=[1, 3])
    tile.store %y, %a (strides=[256, 1])
  }
}
