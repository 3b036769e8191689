// RUN: ascdsl opt %s -p index | filecheck %s

// Slices and transposes become an address.
// CHECK-LABEL: title="views"
// CHECK:      nest.iterator (var="m", extent=M)
// CHECK-NEXT: nest.iterator (var="n", extent=N)
// CHECK-NEXT: nest.load %x : f32[m, n] (at=2 * M * n + 2 * m + 1)
// CHECK-NEXT: %e = nest.map {{.*}} (function="exp")
// CHECK-NEXT: nest.store %y, %e (at=N * m + n)
flow.kernel (title="views") {
  %x = flow.tensor : f32[N, 2 * M] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="N")
  flow.parameter (var="M")
  %all = tensor.read %x : f32[N, 2 * M]
  %odd = tensor.slice %all : f32[N, M] (starts=[0, 1], steps=[1, 2])
  %turned = tensor.transpose %odd : f32[M, N] (order=[1, 0])
  %e = tensor.exp %turned : f32[M, N]
  tensor.write %y, %e
}

// A value has only the iterators that it depends on, and a reduction's result lacks those that it reduces.
// CHECK-LABEL: title="broadcast"
// CHECK:      %top = nest.reduce {{.*}} : f32[m] (function="max")
// CHECK-NEXT: nest.load %w : f32[n] (at=n)
// CHECK-NEXT: %scaled = nest.map %top, {{.*}} : f32[m, n]
flow.kernel (title="broadcast") {
  %x = flow.tensor : f32[M, N] (title="x")
  %w = flow.tensor : f32[N] (title="w")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %row = tensor.read %w : f32[N]
  %top = tensor.reduce %v : f32[M, 1] (function="max", axes=[1])
  %scaled = tensor.mul %top, %row : f32[M, N]
  tensor.write %y, %scaled
}

// A reshape that would need a division splits its loop into two nested ones.
// CHECK-LABEL: title="split_loop"
// CHECK-NOT:  workspace
// CHECK:      nest.load %x : f32[m, n] (at=N * m + n)
// CHECK-NEXT: nest.store %y, {{.*}} (at=M * n + m)
flow.kernel (title="split_loop") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M * N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %turned = tensor.transpose %v : f32[N, M] (order=[1, 0])
  %flat = tensor.reshape %turned : f32[M * N]
  tensor.write %y, %flat
}

// A concat cuts its loop into two in a row, each with a store.
// CHECK-LABEL: title="cut_loop"
// CHECK:      %[[A:.*]] = nest.load %a : f32[m] (at=m)
// CHECK-NEXT: %[[B:.*]] = nest.load %b : f32[n] (at=n)
// CHECK-NEXT: nest.store %y, %[[A]] (at=m)
// CHECK-NEXT: nest.store %y, %[[B]] (at=M + n)
flow.kernel (title="cut_loop") {
  %a = flow.tensor : f32[M] (title="a")
  %b = flow.tensor : f32[N] (title="b")
  %y = flow.tensor : f32[M + N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %first = tensor.read %a : f32[M]
  %second = tensor.read %b : f32[N]
  %both = tensor.concat %first, %second : f32[M + N] (axis=0)
  tensor.write %y, %both
}

// A reduction over a concat reduces each part, and combines the results.
// CHECK-LABEL: title="reduced_concat"
// CHECK:      %[[A:.*]] = nest.reduce {{.*}} (function="max")
// CHECK-NEXT: %[[B:.*]] = nest.reduce {{.*}} (function="max")
// CHECK-NEXT: %top = nest.map %[[A]], %[[B]] : f32 (function="maximum")
flow.kernel (title="reduced_concat") {
  %a = flow.tensor : f32[M] (title="a")
  %b = flow.tensor : f32[N] (title="b")
  %y = flow.tensor : f32[1] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %first = tensor.read %a : f32[M]
  %second = tensor.read %b : f32[N]
  %both = tensor.concat %first, %second : f32[M + N] (axis=0)
  %top = tensor.reduce %both : f32[1] (function="max", axes=[0])
  tensor.write %y, %top
}

// Rows of M cut across rows of N, so no affine address will do, and the transpose is kept in the workspace.
// CHECK-LABEL: title="no_address"
// CHECK:      %turned_kept = flow.tensor : f32[N, M] (title="turned_kept", role="workspace")
// CHECK:      nest.load %turned_kept : f32[m, n] (at=N * m + n)
// CHECK:      nest.store %turned_kept, {{.*}} (at=M * n + m)
flow.kernel (title="no_address") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %turned = tensor.transpose %v : f32[N, M] (order=[1, 0])
  %back = tensor.reshape %turned : f32[M, N]
  tensor.write %y, %back
}

// %v16 is read at 16 positions, so it is computed once. %v8, at 8, is computed for each.
// CHECK-LABEL: title="many_positions"
// CHECK:      %v16_kept = flow.tensor : f32[16]
// CHECK-NEXT: nest.generic
// CHECK-NOT:  function="exp"
// CHECK:      nest.load %v16_kept : f32 (at=15)
// CHECK-NOT:  function="exp"
// CHECK:      nest.store %y
// CHECK:      function="exp"
// CHECK-NEXT: nest.store %v16_kept
flow.kernel (title="many_positions") {
  %x = flow.tensor : f32[16] (title="x")
  %y = flow.tensor : f32[1] (title="y", role="out")
  %v = tensor.read %x : f32[16]
  %v16 = tensor.exp %v : f32[16]
  %even8 = tensor.slice %v16 : f32[8] (starts=[0], steps=[2])
  %odd8 = tensor.slice %v16 : f32[8] (starts=[1], steps=[2])
  %v8 = tensor.add %even8, %odd8 : f32[8]
  %even4 = tensor.slice %v8 : f32[4] (starts=[0], steps=[2])
  %odd4 = tensor.slice %v8 : f32[4] (starts=[1], steps=[2])
  %v4 = tensor.add %even4, %odd4 : f32[4]
  %even2 = tensor.slice %v4 : f32[2] (starts=[0], steps=[2])
  %odd2 = tensor.slice %v4 : f32[2] (starts=[1], steps=[2])
  %v2 = tensor.add %even2, %odd2 : f32[2]
  %even1 = tensor.slice %v2 : f32[1] (starts=[0], steps=[2])
  %odd1 = tensor.slice %v2 : f32[1] (starts=[1], steps=[2])
  %v1 = tensor.add %even1, %odd1 : f32[1]
  tensor.write %y, %v1
}

// Two copies of a float sum might add in different orders, so one that is read at two positions is kept.
// CHECK-LABEL: title="repeated_sum"
// CHECK:      nest.load %sums_kept : f32[m] (at=m)
// CHECK-NEXT: nest.load %sums_kept : f32[m2] (at=m2)
// CHECK:      nest.reduce
// CHECK-NEXT: nest.store %sums_kept
flow.kernel (title="repeated_sum") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[M, N]
  %sums = tensor.reduce %v : f32[M, 1] (function="sum", axes=[1])
  %across = tensor.reshape %sums : f32[1, M]
  %gaps = tensor.sub %sums, %across : f32[M, M]
  tensor.write %y, %gaps
}

// A take and a scatter become accesses with an index tensor.
// CHECK-LABEL: title="rows_by_index"
// CHECK:      nest.load %s, %i : f32[m, n] (at=n, index_at=m, rows=R, row_stride=N, fill=2.0)
// CHECK:      nest.store %s, %e, %i (at=n, index_at=m, rows=R, row_stride=N, last_of=M)
flow.kernel (title="rows_by_index") {
  %s = flow.tensor : f32[R, N] (title="s", role="inout")
  %i = flow.tensor : i32[M] (title="i")
  flow.parameter (var="R")
  flow.parameter (var="N")
  flow.parameter (var="M")
  %table = tensor.read %s : f32[R, N]
  %at = tensor.read %i : i32[M]
  %rows = tensor.take %table, %at : f32[M, N] (fill=2.0)
  %e = tensor.exp %rows : f32[M, N]
  tensor.scatter %s, %at, %e
}

// An index of single elements stays on chip if it is computed.
// CHECK-LABEL: title="computed_index"
// CHECK-NOT:  workspace
// CHECK:      nest.load %x, %twice : f32[m] (index_at=m, rows=R, row_stride=1
flow.kernel (title="computed_index") {
  %x = flow.tensor : f32[R] (title="x")
  %i = flow.tensor : i32[M] (title="i")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="R")
  flow.parameter (var="M")
  %table = tensor.read %x : f32[R]
  %at = tensor.read %i : i32[M]
  %twice = tensor.add %at, %at : i32[M]
  %picked = tensor.take %table, %twice : f32[M] (fill=0.0)
  tensor.write %y, %picked
}

// Stores to one tensor keep their order, as turns.
// CHECK-LABEL: title="turns"
// CHECK:      nest.store %s, %one, %i (index_at=m, rows=R, row_stride=1, last_of=M)
// CHECK:      nest.store %s, %two, %j (index_at=m, rows=R, row_stride=1, turn=1, last_of=M)
flow.kernel (title="turns") {
  %s = flow.tensor : f32[R] (title="s", role="inout")
  %i = flow.tensor : i32[M] (title="i")
  %j = flow.tensor : i32[M] (title="j")
  flow.parameter (var="R")
  flow.parameter (var="M")
  %first = tensor.read %i : i32[M]
  %second = tensor.read %j : i32[M]
  %one = tensor.constant : f32 (value=1.0)
  %two = tensor.constant : f32 (value=2.0)
  tensor.scatter %s, %first, %one
  tensor.scatter %s, %second, %two
}

// An iota over two iterators is the sum of one for each.
// CHECK-LABEL: title="positions"
// CHECK:      nest.iota : i32[m] (at=N * m)
// CHECK-NEXT: nest.iota : i32[n] (at=n)
// CHECK-NEXT: function="add"
flow.kernel (title="positions") {
  %y = flow.tensor : i32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %flat = tensor.iota : i32[M * N]
  %grid = tensor.reshape %flat : i32[M, N]
  tensor.write %y, %grid
}

// Unpacked bits are a load whose address counts bits.
// CHECK-LABEL: title="bits"
// CHECK:      nest.load %x : bool[i, m] (at=i + 16 * m, bits="msb")
flow.kernel (title="bits") {
  %x = flow.tensor : u8[M, 2] (title="x")
  %y = flow.tensor : bool[M, 12] (title="y", role="out")
  flow.parameter (var="M")
  %bytes = tensor.read %x : u8[M, 2]
  %flags = tensor.unpack_bits %bytes : bool[M, 12] (msb_first=true)
  tensor.write %y, %flags
}

// Each run of a tensor's axes moves by its own stride, and a stride of 0 is a broadcast.
// CHECK-LABEL: title="strides"
// CHECK:      nest.load %x : f32[d, h] (at=D * h + d)
// CHECK:      nest.store %y, %{{.*}} (at=D * h + S * m + d)
flow.kernel (title="strides") {
  %x = flow.tensor : f32[M, H, D] (title="x", strides=[[0, 1, 0]])
  %y = flow.tensor : f32[M, H, D] (title="y", role="out", strides=[[0, 1, S]])
  flow.parameter (var="M")
  flow.parameter (var="H")
  flow.parameter (var="D")
  flow.parameter (var="S", kind="stride")
  %v = tensor.read %x : f32[M, H, D]
  tensor.write %y, %v
}

// The loop over a pack whose axes do not merge is split in two.
// CHECK-LABEL: title="parted_pack"
// CHECK-DAG:  nest.iterator (var="i", extent=B // P)
// CHECK-DAG:  nest.iterator (var="p", extent=P)
// CHECK:      nest.load %x : f32[i, p] (at=S * i + p)
// CHECK:      (at=P * i + p)
flow.kernel (title="parted_pack") {
  %x = flow.tensor : f32[B] (title="x", pack=0, strides=[[0, P, S]])
  %y = flow.tensor : f32[B] (title="y", role="out", pack=0)
  flow.parameter (var="B")
  flow.parameter (var="P", kind="stride")
  flow.parameter (var="S", kind="stride")
  %v = tensor.read %x : f32[B]
  tensor.write %y, %v
}

// A requirement shows that the first part stays within its row, so the reshape needs no workspace.
// CHECK-LABEL: title="required_bound"
// CHECK-NOT:  workspace
// CHECK:      nest.store %y
flow.kernel (title="required_bound") {
  %a = flow.tensor : f32[M, R] (title="a")
  %b = flow.tensor : f32[M, D - R] (title="b")
  %y = flow.tensor : f32[D * M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="R")
  flow.parameter (var="D")
  flow.require (condition=R <= D, message="")
  %first = tensor.read %a : f32[M, R]
  %rest = tensor.read %b : f32[M, D - R]
  %rows = tensor.concat %first, %rest : f32[M, D] (axis=1)
  %flat = tensor.reshape %rows : f32[D * M]
  tensor.write %y, %flat
}

// A pad is a mask on each load. Where the padded value is computed, a select puts the fill in.
// CHECK-LABEL: title="padded"
// CHECK: nest.load %x : f32[i] (at=i - 2, masks={{\[\[}}i - 2, N]], fill=1.0)
// CHECK: nest.map {{.*}} (function="exp")
// CHECK: nest.map {{.*}} (function="where")
flow.kernel (title="padded") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : f32[N + 3] (title="y", role="out")
  flow.parameter (var="N")
  %all = tensor.read %x : f32[N]
  %e = tensor.exp %all : f32[N]
  %a = tensor.pad %all : f32[N + 3] (before=[2], fill=1.0)
  %b = tensor.pad %e : f32[N + 3] (before=[2], fill=0.0)
  %sum = tensor.add %a, %b : f32[N + 3]
  tensor.write %y, %sum
}

// A read that no store meets is apart. A store that may meet an earlier one has a later turn.
// CHECK-LABEL: title="slices"
// CHECK: nest.load %x : f32[n] (at=N - n - 1, apart=true)
// CHECK: nest.store %x, {{.*}} (at=N + n)
// CHECK: nest.store %x, {{.*}} (at=N + 2 * n, turn=1)
flow.kernel (title="slices") {
  %x = flow.tensor : f32[3 * N] (title="x", role="inout")
  flow.parameter (var="N")
  %all = tensor.read %x : f32[3 * N]
  %first = tensor.slice %all : f32[N] (starts=[N - 1], steps=[-1])
  tensor.write_slice %x, %first (starts=[N], steps=[1])
  tensor.write_slice %x, %first (starts=[N], steps=[2])
}

// An index that counts through two axes, of which the first has a stride, finds its row in a page.
// CHECK-LABEL: title="pages"
// CHECK:      nest.store %cache, %{{.*}}, %slot (at=i, index_at=m, rows=N * P, row_stride=8, page=[N, S]
flow.kernel (title="pages") {
  %cache = flow.tensor : f32[P, N, 8] (title="cache", role="inout", strides=[[0, 1, S]])
  %slot = flow.tensor : i32[M] (title="slot")
  flow.parameter (var="M")
  flow.parameter (var="P")
  flow.parameter (var="N")
  flow.parameter (var="S", kind="stride")
  %slots = tensor.read %slot : i32[M]
  %zero = tensor.constant : f32 (value=0.0)
  tensor.scatter %cache, %slots, %zero (axes=2, distinct=true)
}
