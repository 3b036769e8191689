// RUN: ascdsl opt %s -p fuse-instructions | filecheck %s

// CHECK-LABEL: title="same"
// CHECK:      %b = tensor.read
// CHECK-NEXT: %q = tensor.sub_relu_cast %a, %b : i8[N] (line=3)
// CHECK-NEXT: tensor.write %y, %q
flow.kernel (title="same") {
  %first = flow.tensor : i16[N] (title="a")
  %second = flow.tensor : i16[N] (title="b")
  %y = flow.tensor : i8[N] (title="y", role="out")
  flow.parameter (var="N")
  %a = tensor.read %first : i16[N]
  %b = tensor.read %second : i16[N]
  %wide_a = tensor.cast %a : i32[N]
  %wide_b = tensor.cast %b : i32[N]
  %difference = tensor.sub %wide_a, %wide_b : i32[N]
  %positive = tensor.relu %difference : i32[N]
  %q = tensor.cast %positive : i8[N] (line=3)
  tensor.write %y, %q
}

// The instruction would turn NaN into 0, and saturate.
// CHECK-LABEL: title="only_alike"
// CHECK-NOT:  sub_relu_cast
// CHECK:      %q = tensor.cast %positive : f16[N]
flow.kernel (title="only_alike") {
  %first = flow.tensor : f32[N] (title="a")
  %second = flow.tensor : f32[N] (title="b")
  %y = flow.tensor : f16[N] (title="y", role="out")
  flow.parameter (var="N")
  %a = tensor.read %first : f32[N]
  %b = tensor.read %second : f32[N]
  %difference = tensor.sub %a, %b : f32[N]
  %positive = tensor.relu %difference : f32[N]
  %q = tensor.cast %positive : f16[N]
  tensor.write %y, %q
}

// Floats fuse too, where the code rounds as the instruction does.
// CHECK-LABEL: title="any_spelling"
// CHECK:      %b = tensor.read
// CHECK-NEXT: %y = tensor.sub_relu_cast %a, %b : i8[N]
flow.kernel (title="any_spelling") {
  %A = flow.tensor : f16[N] (title="a")
  %B = flow.tensor : f16[N] (title="b")
  %Y = flow.tensor : i8[N] (title="y", role="out")
  flow.parameter (var="N")
  %a = tensor.read %A : f16[N]
  %b = tensor.read %B : f16[N]
  %wide_a = tensor.cast %a : f32[N]
  %wide_b = tensor.cast %b : f32[N]
  %exact = tensor.sub %wide_a, %wide_b : f32[N]
  %rounded = tensor.cast %exact : f16[N]
  %d = tensor.cast %rounded : f32[N]
  %zero = tensor.constant : f32 (value=0.0)
  %positive = tensor.gt %d, %zero : bool[N]
  %kept = tensor.where %positive, %d, %zero : f32[N]
  %whole = tensor.rint %kept : f32[N]
  %y = tensor.cast %whole : i8[N]
  tensor.write %Y, %y
}
