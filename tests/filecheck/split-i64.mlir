// RUN: ascdsl opt %s -p split-i64 | filecheck %s

// The low words carry into the high one.
// CHECK-LABEL: title="added"
// CHECK:      %[[P:.*]] = tensor.low_word %p
// CHECK:      %[[Q:.*]] = tensor.low_word %q
// CHECK:      %[[LOW:.*]] = tensor.add %[[P]], %[[Q]]
// CHECK:      %carry = tensor.shift_right
// CHECK:      %[[HIGH:.*]] = tensor.sub {{.*}}, %carry
// CHECK-NEXT: %y = tensor.join_words %[[LOW]], %[[HIGH]]
flow.kernel (title="added") {
  %P = flow.tensor : i64[N] (title="p")
  %Q = flow.tensor : i64[N] (title="q")
  %Y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  %p = tensor.read %P : i64[N]
  %q = tensor.read %Q : i64[N]
  %y = tensor.add %p, %q : i64[N]
  tensor.write %Y, %y
}

// A result that fits i32 needs only its low word.
// CHECK-LABEL: title="low_bits"
// CHECK-NOT:  high_word
// CHECK:      %[[LOW:.*]] = tensor.and
// CHECK-NEXT: %y = tensor.cast %[[LOW]] : i64[N]
flow.kernel (title="low_bits") {
  %P = flow.tensor : i64[N] (title="p")
  %Q = flow.tensor : i64[N] (title="q")
  %Y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  %p = tensor.read %P : i64[N]
  %q = tensor.read %Q : i64[N]
  %mask = tensor.constant : i32 (value=255)
  %wide = tensor.cast %mask : i64
  %both = tensor.mul %p, %q : i64[N]
  %y = tensor.and %both, %wide : i64[N]
  tensor.write %Y, %y
}

// Against numbers that are inside the limits of i32, a cast that saturates keeps the order.
// CHECK-LABEL: title="label"
// CHECK:      %[[NARROW:.*]] = tensor.cast %p : i32[N]
// CHECK-NEXT: %y = tensor.eq %[[NARROW]], %at
flow.kernel (title="label") {
  %P = flow.tensor : i64[N] (title="p")
  %Y = flow.tensor : bool[N] (title="y", role="out")
  flow.parameter (var="N")
  %p = tensor.read %P : i64[N]
  %at = tensor.iota : i32[N]
  %wide = tensor.cast %at : i64[N]
  %y = tensor.eq %p, %wide : bool[N]
  tensor.write %Y, %y
}

// A quotient of 32 bits has two digits of the four.
// CHECK-LABEL: title="few_digits"
// CHECK-COUNT-2: %digit{{.*}} = tensor.cast
// CHECK-NOT:  %digit{{.*}} = tensor.cast
flow.kernel (title="few_digits") {
  %I = flow.tensor : i32[N] (title="i")
  %Q = flow.tensor : i64[N] (title="q")
  %Y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %q = tensor.read %Q : i64[N]
  %wide = tensor.cast %i : i64[N]
  %y = tensor.floor_div %wide, %q : i64[N]
  tensor.write %Y, %y
}

// The high words decide, and the low ones break their ties.
// CHECK-LABEL: title="largest"
// CHECK:      %best_high = tensor.reduce {{.*}} : i32[1]
// CHECK:      tensor.sub {{.*}}, %best_high
// CHECK:      tensor.reduce {{.*}} : i32[1]
// CHECK:      %y = tensor.join_words {{.*}}, %best_high
flow.kernel (title="largest") {
  %P = flow.tensor : i64[N] (title="p")
  %Y = flow.tensor : i64[1] (title="y", role="out")
  flow.parameter (var="N")
  %p = tensor.read %P : i64[N]
  %y = tensor.reduce %p : i64[1] (function="max", axes=[0])
  tensor.write %Y, %y
}

// CHECK-LABEL: title="exact_sum"
// CHECK:      %[[LOW:.*]] = tensor.reduce %i : i32[1] (function="sum",
// CHECK-NEXT: %[[HIGH:.*]] = tensor.reduce %i : i32[1] (function="sum_high",
// CHECK-NEXT: %y = tensor.join_words %[[LOW]], %[[HIGH]] : i64[1]
flow.kernel (title="exact_sum") {
  %I = flow.tensor : i32[N] (title="i")
  %Y = flow.tensor : i64[1] (title="y", role="out")
  flow.parameter (var="N")
  %i = tensor.read %I : i32[N]
  %y = tensor.reduce %i : i64[1] (function="sum", axes=[0])
  tensor.write %Y, %y
}
