// RUN: ascdsl opt %s -p cheapen-conditions | filecheck %s

// A condition for each row becomes a mask of all ones or all zeros.
// CHECK-LABEL: title="or_zero"
// CHECK:      %[[FLAG:.*]] = nest.map %keep : i32[m] (function="cast")
// CHECK-NEXT: %[[MINUS_ONE:.*]] = nest.constant : i32 (value=-1)
// CHECK-NEXT: %[[MASK:.*]] = nest.map %[[FLAG]], %[[MINUS_ONE]] : i32[m] (function="mul")
// CHECK-NEXT: %[[BITS:.*]] = nest.map %v : i32[m, n] (function="bitcast")
// CHECK-NEXT: %[[KEPT:.*]] = nest.map %[[BITS]], %[[MASK]] : i32[m, n] (function="and")
// CHECK-NEXT: %chosen = nest.map %[[KEPT]] : f32[m, n] (function="bitcast")
flow.kernel (title="or_zero") {
  %c = flow.tensor : bool[M] (title="c")
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %keep = nest.load %c : bool[m] (at=m)
    %other = nest.constant : f32 (value=0.0)
    %chosen = nest.map %keep, %v, %other : f32[m, n] (function="where")
    nest.store %y, %chosen (at=N * m + n)
  }
}

// The mask is the other way round for the second arm, and an arm that is not zero is put in under its
// inverse.
// CHECK-LABEL: title="or_seven"
// CHECK:      %[[MASK:.*]] = nest.map {{.*}} : i32[m] (function="add")
// CHECK:      %[[INVERSE:.*]] = nest.map %[[MASK]] : i32[m] (function="not")
// CHECK-NEXT: nest.map {{.*}}, %[[INVERSE]] : i32[m] (function="and")
// CHECK-NEXT: nest.map {{.*}} : i32[m, n] (function="or")
flow.kernel (title="or_seven") {
  %c = flow.tensor : bool[M] (title="c")
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %keep = nest.load %c : bool[m] (at=m)
    %other = nest.constant : f32 (value=7.0)
    %chosen = nest.map %keep, %other, %v : f32[m, n] (function="where")
    nest.store %y, %chosen (at=N * m + n)
  }
}

// A condition for each element needs no broadcast, and stays.
// CHECK-LABEL: title="full_condition"
// CHECK:      %chosen = nest.map %keep, %v, %other : f32[m, n] (function="where")
flow.kernel (title="full_condition") {
  %c = flow.tensor : bool[M, N] (title="c")
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %keep = nest.load %c : bool[m, n] (at=N * m + n)
    %other = nest.constant : f32 (value=0.0)
    %chosen = nest.map %keep, %v, %other : f32[m, n] (function="where")
    nest.store %y, %chosen (at=N * m + n)
  }
}

// Integers that broadcast are subtracted, the iota first, and compared with zero.
// CHECK-LABEL: title="one_hot"
// CHECK:      %[[GAP:.*]] = nest.map %position, %label : i32[m, n] (function="sub")
// CHECK-NEXT: %[[ZERO:.*]] = nest.constant : i32 (value=0)
// CHECK-NEXT: %hit = nest.map %[[GAP]], %[[ZERO]] : bool[m, n] (function="eq")
flow.kernel (title="one_hot") {
  %labels = flow.tensor : i32[M] (title="labels")
  %y = flow.tensor : bool[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic (fused=true) {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %label = nest.load %labels : i32[m] (at=m)
    %position = nest.iota : i32[n] (at=n)
    %hit = nest.map %label, %position : bool[m, n] (function="eq")
    nest.store %y, %hit (at=N * m + n)
  }
}
