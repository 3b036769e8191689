// RUN: ascdsl opt %s -p outline-loops | filecheck %s
// RUN: ascdsl opt %s -p outline-loops,index-loops,index | filecheck %s --check-prefix NEST
// RUN: ascdsl compile %s --kernel rows --emit tile | filecheck %s --check-prefix TILE

// A state for each element fits for any extents. What starts and ends it joins the loop's part.
// CHECK-LABEL: title="elements"
// CHECK-NOT:  {{workspace|flow.attempt}}
// CHECK:      flow.kernel (title="elements")
// CHECK:      tensor.loop
// CHECK:      tensor.write
// NEST-LABEL: title="elements"
// NEST:       nest.generic (fused=true) {
// NEST-NEXT:  nest.iterator (var="n", extent=N)
// NEST-NEXT:  %[[FIRST:.*]] = nest.load {{.*}} (at=n)
// NEST-NEXT:  %[[LAST:.*]] = nest.loop %[[FIRST]] : f32[n] (var="t", trips=L)
// NEST-NEXT:  nest.load {{.*}} (at=N * t + n)
// NEST:       nest.store {{.*}}, %[[LAST]] (at=n)
flow.kernel (title="elements") {
  %x = flow.tensor : f32[L, N] (title="x")
  %h = flow.tensor : f32[1, N] (title="h", role="inout")
  flow.parameter (var="L")
  flow.parameter (var="N")
  %all = tensor.read %x : f32[L, N]
  %first = tensor.read %h : f32[1, N]
  %last = tensor.loop %first : f32[1, N] (var="t", trips=L) with %now : f32[1, N] {
    %step = tensor.slice %all : f32[1, N] (starts=[t, 0], steps=[1, 1])
    %next = tensor.mul %now, %step : f32[1, N]
    flow.yield %next
  }
  tensor.write %h, %last
}

// A whole row may not fit. The host then launches each trip, with the state in the workspace.
// CHECK-LABEL: title="rows"
// CHECK:      flow.attempt {
// CHECK:      tensor.loop
// CHECK:      } else {
// CHECK-NEXT: flow.tensor : f32[N] (title="last_carried", role="workspace")
// CHECK:      flow.repeat (var="t", trips=3, why="what one trip needs at once does not fit on chip") {
// CHECK-NEXT: flow.kernel
// CHECK-NEXT: flow.tensor : f32[N] (title="last_carried", role="inout")
// NEST-LABEL: title="rows"
// NEST:       nest.iterator (var="n", extent=N, kind="whole")
// The parts are one kernel again, and their launches are in order.
// TILE:       flow.kernel
// TILE-NOT:   {{flow.kernel|flow.attempt}}
// TILE:       flow.task (title="rows", variant="rows", cores=
// TILE:       flow.for {{.*}} (var="t", stop=3, slot=
// TILE:       flow.task ({{.*}}launch=1
// TILE:       flow.repeat (var="t"
// TILE:       flow.task ({{.*}}launch=2, {{.*}}is launched trip by trip
// TILE-NOT:   flow.kernel
flow.kernel (title="rows") {
  %h = flow.tensor : f32[N] (title="h", role="inout")
  flow.parameter (var="N")
  %first = tensor.read %h : f32[N]
  %last = tensor.loop %first : f32[N] (var="t", trips=3) with %now : f32[N] {
    %top = tensor.reduce %now : f32[1] (function="max", axes=[0])
    %next = tensor.sub %now, %top : f32[N]
    flow.yield %next
  }
  tensor.write %h, %last
}

// A sum of the result would make the loop hold all of it, so it runs after the loop.
// CHECK-LABEL: title="then_a_sum"
// CHECK:      flow.tensor : f32[N] (title="last_carried", role="workspace")
// CHECK-NOT:  flow.attempt
// CHECK:      tensor.loop
// CHECK:      flow.kernel
// CHECK:      tensor.reduce
flow.kernel (title="then_a_sum") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[1] (title="y", role="out")
  flow.parameter (var="N")
  %first = tensor.read %x : f32[N]
  %last = tensor.loop %first : f32[N] (var="t", trips=3) with %now : f32[N] {
    %next = tensor.mul %now, %now : f32[N]
    flow.yield %next
  }
  %sum = tensor.reduce %last : f32[1] (function="sum", axes=[0])
  tensor.write %y, %sum
}

// Distinct slots give each request rows of its own, so requests are parallel. A large plane is a tile by itself.
// CHECK-LABEL: title="own_rows"
// CHECK-NOT:  workspace
// CHECK:      tensor.scatter {{.*}} (distinct=true, own_rows=true)
// NEST-LABEL: title="own_rows"
// NEST:       nest.iterator (var="b", extent=B)
// NEST-NEXT:  nest.iterator (var="i", extent=64)
// NEST-NEXT:  nest.iterator (var="j", extent=128, kind="whole")
// RUN: ascdsl compile %s --kernel own_rows --emit vec | filecheck %s --check-prefix VEC
// The next request's state is loaded between the first trip's loads and the loop.
// VEC:        flow.task (title="single_planes"
// VEC:        flow.for (var="turn"
// VEC:        vec.load {{.*}}, %x (
// VEC:        flow.if (condition=turn + {{.*}} < turns
// VEC:        vec.load {{.*}}, %state (
// VEC:        flow.for (var="t"
flow.kernel (title="own_rows") {
  %state = flow.tensor : f32[S, 64, 128] (title="state", role="inout")
  %slots = flow.tensor : i32[B] (title="slots", distinct=true)
  %x = flow.tensor : f32[3, 1, 128] (title="x")
  flow.parameter (var="S")
  flow.parameter (var="B")
  %table = tensor.read %state : f32[S, 64, 128]
  %index = tensor.read %slots : i32[B]
  %all = tensor.read %x : f32[3, 1, 128]
  %first = tensor.take %table, %index : f32[B, 64, 128] (fill=0.0)
  %last = tensor.loop %first : f32[B, 64, 128] (var="t", trips=3) with %now : f32[B, 64, 128] {
    %step = tensor.slice %all : f32[1, 1, 128] (starts=[t, 0, 0], steps=[1, 1, 1])
    %sums = tensor.reduce %now : f32[B, 64, 1] (function="sum", axes=[2])
    %next = tensor.mul %sums, %step : f32[B, 64, 128]
    flow.yield %next
  }
  tensor.scatter %state, %index, %last
}
