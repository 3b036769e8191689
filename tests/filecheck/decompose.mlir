// RUN: ascdsl opt %s -p decompose | filecheck %s

// Long rows are streamed in two reads only if they keep these forms.
// CHECK-LABEL: title="softmax"
// CHECK:      %row_max = tensor.reduce %v : f32[M, 1] (function="max", axes=[1], line=4)
// CHECK-NEXT: %shifted = tensor.sub %v, %row_max
// CHECK-NEXT: %exps = tensor.exp %shifted
// CHECK-NEXT: %row_sum = tensor.reduce %exps : f32[M, 1] (function="sum", axes=[1], line=4)
// CHECK-NEXT: %p = tensor.div %exps, %row_sum : f32[M, N] (line=4)
flow.kernel (title="softmax") {
  %x = flow.tensor : f32[M, N] (title="x", role="inout")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %p = tensor.softmax %v : f32[M, N] (axes=[1], line=4)
  tensor.write %x, %p
}

// CHECK-LABEL: title="variance"
// CHECK:      %row_sum = tensor.reduce %v
// CHECK-NEXT: %[[COUNT:.*]] = tensor.constant : f32 (value=to_real(N))
// CHECK-NEXT: %row_mean = tensor.div %row_sum, %[[COUNT]]
// CHECK-NEXT: %centred = tensor.sub %v, %row_mean
// CHECK-NEXT: %squares = tensor.mul %centred, %centred
// CHECK-NEXT: %[[SUM:.*]] = tensor.reduce %squares
// CHECK-NEXT: %spread = tensor.div %[[SUM]], %[[COUNT]]
flow.kernel (title="variance") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %spread = tensor.reduce %v : f32[1] (function="var", axes=[0])
  tensor.write %x, %spread
}

// A product with a sigmoid is one division.
// CHECK-LABEL: title="gate"
// CHECK:      tensor.exp
// CHECK:      %[[BELOW:.*]] = tensor.add
// CHECK-NEXT: %gated = tensor.div %v, %[[BELOW]]
// CHECK-NEXT: tensor.write
flow.kernel (title="gate") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %s = tensor.sigmoid %v : f32[N]
  %gated = tensor.mul %v, %s : f32[N]
  tensor.write %x, %gated
}

// A sigmoid that has another use stays one, and `silu` shares it.
// CHECK-LABEL: title="shared_gate"
// CHECK:      %z = tensor.div
// CHECK-NEXT: %y = tensor.mul %x, %z
// CHECK-NEXT: tensor.write
flow.kernel (title="shared_gate") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  %Z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %z = tensor.sigmoid %x : f32[N]
  %y = tensor.silu %x : f32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// A function's expansion has its line and its name.
// CHECK-LABEL: title="function"
// CHECK:      %[[LOG:.*]] = tensor.log %x : f32[N] (line=7)
// CHECK-NEXT: %[[SCALE:.*]] = tensor.constant : f32 (value=1.4426950408889634, line=7)
// CHECK-NEXT: %y = tensor.mul %[[LOG]], %[[SCALE]] : f32[N] (line=7)
flow.kernel (title="function") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %y = tensor.log2 %x : f32[N] (line=7)
  tensor.write %Y, %y
}

// A whole power is a product.
// CHECK-LABEL: title="power"
// CHECK:      %[[SQUARE:.*]] = tensor.mul %x, %x
// CHECK-NEXT: %y = tensor.mul %[[SQUARE]], %x
flow.kernel (title="power") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %three = tensor.constant : f32 (value=3.0)
  %y = tensor.pow %x, %three : f32[N]
  tensor.write %Y, %y
}

// A product with `rsqrt` is one division.
// CHECK-LABEL: title="root"
// CHECK:      %[[ROOT:.*]] = tensor.sqrt %w
// CHECK-NEXT: %y = tensor.div %x, %[[ROOT]]
flow.kernel (title="root") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %r = tensor.rsqrt %w : f32[N]
  %y = tensor.mul %x, %r : f32[N]
  tensor.write %Y, %y
}

// `tanh(softplus(x))` needs one exponential and no logarithm.
// CHECK-LABEL: title="mish"
// CHECK:      tensor.exp
// CHECK-NOT:  {{tensor.(exp|log)}}
// CHECK:      %y = tensor.div
flow.kernel (title="mish") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %s = tensor.softplus %x : f32[N]
  %y = tensor.tanh %s : f32[N]
  tensor.write %Y, %y
}

// `tanh(x) + 1` is twice a sigmoid, which needs no `abs` and no clamp.
// CHECK-LABEL: title="one_plus_tanh"
// CHECK-NOT:  tensor.abs
// CHECK:      tensor.exp
// CHECK-NOT:  {{tensor.(maximum|minimum)}}
// CHECK:      %y = tensor.div
flow.kernel (title="one_plus_tanh") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %t = tensor.tanh %x : f32[N]
  %one = tensor.constant : f32 (value=1.0)
  %y = tensor.add %t, %one : f32[N]
  tensor.write %Y, %y
}

// `x / 2 * (1 + erf(x / sqrt(2)))` is `relu(x)` less a tail.
// CHECK-LABEL: title="textbook_gelu"
// CHECK:      %[[RELU:.*]] = tensor.relu %x
// CHECK:      %y = tensor.add %[[RELU]]
flow.kernel (title="textbook_gelu") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %half = tensor.constant : f32 (value=0.5)
  %scale = tensor.constant : f32 (value=0.70710678)
  %one = tensor.constant : f32 (value=1.0)
  %h = tensor.mul %x, %half : f32[N]
  %s = tensor.mul %x, %scale : f32[N]
  %e = tensor.erf %s : f32[N]
  %step = tensor.add %e, %one : f32[N]
  %y = tensor.mul %h, %step : f32[N]
  tensor.write %Y, %y
}

// A quotient that reaches a rounding is a true division, and so is that of a mean. Any other may change.
// CHECK-LABEL: title="decisions"
// CHECK:      %q = tensor.true_div %x, %d
// CHECK:      %m = tensor.true_div %row_sum
// CHECK:      %z = tensor.mul %w,
flow.kernel (title="decisions") {
  %X = flow.tensor : f32[N] (title="x")
  %W = flow.tensor : f32[N] (title="w")
  %Y = flow.tensor : f32[1] (title="y", role="out")
  %Z = flow.tensor : f32[N] (title="z", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %w = tensor.read %W : f32[N]
  %d = tensor.constant : f32 (value=41.0)
  %q = tensor.div %x, %d : f32[N]
  %m = tensor.reduce %q : f32[1] (function="mean", axes=[0])
  %y = tensor.floor %m : f32[1]
  %z = tensor.div %w, %d : f32[N]
  tensor.write %Y, %y
  tensor.write %Z, %z
}

// CHECK-LABEL: title="any"
// CHECK:      %[[REAL:.*]] = tensor.cast %b : f32[N]
// CHECK-NEXT: %[[MOST:.*]] = tensor.reduce %[[REAL]] : f32[1] (function="max"
// CHECK:      %y = tensor.gt %[[MOST]]
flow.kernel (title="any") {
  %B = flow.tensor : bool[N] (title="b")
  %Y = flow.tensor : bool[1] (title="y", role="out")
  flow.parameter (var="N")
  %b = tensor.read %B : bool[N]
  %y = tensor.reduce %b : bool[1] (function="any", axes=[0])
  tensor.write %Y, %y
}

// The least position that holds the maximum, or a NaN.
// CHECK-LABEL: title="argmax"
// CHECK:      %row_max = tensor.reduce %x : f32[1] (function="max"
// CHECK:      %position = tensor.iota
// CHECK:      %first_hit = tensor.reduce %{{.*}} (function="min"
// CHECK:      %y = tensor.add
flow.kernel (title="argmax") {
  %X = flow.tensor : f32[N] (title="x")
  %Y = flow.tensor : i32[1] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %y = tensor.reduce %x : i32[1] (function="argmax", axes=[0])
  tensor.write %Y, %y
}

// CHECK-LABEL: title="two_results"
// CHECK:      %centred = tensor.sub %x
// CHECK:      %rstd = tensor.div
// CHECK:      %y = tensor.mul %centred
// CHECK-NEXT: tensor.write %Y, %y
// CHECK-NEXT: tensor.write %RSTD, %rstd
flow.kernel (title="two_results") {
  %X = flow.tensor : f32[M, N] (title="x")
  %MEAN = flow.tensor : f32[M] (title="mean")
  %VARIANCE = flow.tensor : f32[M] (title="variance")
  %Y = flow.tensor : f32[M, N] (title="y", role="out")
  %RSTD = flow.tensor : f32[M] (title="rstd", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[M, N]
  %mean = tensor.read %MEAN : f32[M]
  %variance = tensor.read %VARIANCE : f32[M]
  %y, %rstd = tensor.normalize %x, %mean, %variance : f32[M, N], f32[M] (eps=1e-05)
  tensor.write %Y, %y
  tensor.write %RSTD, %rstd
}

// CHECK-LABEL: title="dropout"
// CHECK:      %scaled = tensor.div %x
// CHECK:      %y = tensor.where %mask, %scaled
flow.kernel (title="dropout") {
  %X = flow.tensor : f32[N] (title="x")
  %MASK = flow.tensor : bool[N] (title="mask")
  %Y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  %x = tensor.read %X : f32[N]
  %mask = tensor.read %MASK : bool[N]
  %y = tensor.dropout %x, %mask : f32[N] (keep_prob=0.9)
  tensor.write %Y, %y
}
