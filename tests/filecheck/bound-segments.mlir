// RUN: ascdsl opt %s -p bound-segments,bound-segments | ascdsl opt - | filecheck %s

// Only the output that is stored by rows gets zeros, and a second run adds nothing.
// CHECK-LABEL: title="rows"
// CHECK:      %[[NARROW:.*]] = tensor.cast %offsets : i32[E + 1]
// CHECK-NEXT: tensor.scan %[[NARROW]] : i32[E + 1] (function="max", axis=0)
// CHECK:      %bounds = tensor.minimum
// CHECK-NEXT: tensor.segments %bounds (var="e", start="first", length="n", limit=M, bounded=true)
// CHECK:      tensor.segments %bounds (var="gap", {{.*}} outside=true, bounded=true)
// CHECK:      %[[ZEROS:.*]] = tensor.broadcast {{.*}} : f32[gap_length]
// CHECK-NEXT: tensor.write_slice %y, %[[ZEROS]] (starts=[gap_start], steps=[1])
// CHECK-NEXT: tensor.write_slice %x, %own
// CHECK-NEXT: }
flow.kernel (title="rows") {
  %o = flow.tensor : i64[E + 1] (title="o")
  %x = flow.tensor : f32[M] (title="x", role="inout")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="E")
  %offsets = tensor.read %o : i64[E + 1]
  tensor.segments %offsets (var="e", start="first", length="n", limit=M)
  %all = tensor.read %x : f32[M]
  %own = tensor.slice %all : f32[n] (starts=[first], steps=[1])
  tensor.write_slice %y, %own (starts=[first], steps=[1])
  tensor.write_slice %x, %own (starts=[first], steps=[1])
}

// One segment needs no scan.
// CHECK-LABEL: title="live"
// CHECK-NOT:  tensor.scan
// CHECK:      tensor.concat
// CHECK:      tensor.segments %bounds
flow.kernel (title="live") {
  %o = flow.tensor : i32[2] (title="o")
  %x = flow.tensor : i32[9] (title="x", role="inout")
  %offsets = tensor.read %o : i32[2]
  tensor.segments %offsets (var="e", start="first", length="n", limit=9)
  %places = tensor.iota : i32[n]
  tensor.write_slice %x, %places (starts=[first], steps=[1])
}
