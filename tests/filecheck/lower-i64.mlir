// RUN: ascdsl opt %s -p lower-i64 | filecheck %s

// Joined words are stored one by one, at addresses that count words.
// CHECK-LABEL: title="joined"
// CHECK:      %high = nest.load
// CHECK-NEXT: nest.store %y, %low (at=2 * n)
// CHECK-NEXT: nest.store %y, %high (at=2 * n + 1)
// CHECK-NEXT: }
flow.kernel (title="joined") {
  %a = flow.tensor : i32[N] (title="a")
  %b = flow.tensor : i32[N] (title="b")
  %y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %low = nest.load %a : i32[n] (at=n)
    %high = nest.load %b : i32[n] (at=n)
    %both = nest.map %low, %high : i64[n] (function="join_words")
    nest.store %y, %both (at=n)
  }
}

// A cast of joined words saturates in i32 arithmetic.
// CHECK-LABEL: title="narrowed"
// CHECK-NOT:  join_words
// CHECK:      %[[SIGN:.*]] = nest.map %low, {{.*}} (function="shift_right")
// CHECK-NEXT: nest.map %high, %[[SIGN]] : bool[n] (function="eq")
// CHECK:      nest.constant : i32 (value=2147483647)
// CHECK:      %small = nest.map {{.*}} (function="add")
// CHECK-NEXT: nest.store %y, %small
flow.kernel (title="narrowed") {
  %a = flow.tensor : i32[N] (title="a")
  %b = flow.tensor : i32[N] (title="b")
  %y = flow.tensor : i32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %low = nest.load %a : i32[n] (at=n)
    %high = nest.load %b : i32[n] (at=n)
    %both = nest.map %low, %high : i64[n] (function="join_words")
    %small = nest.map %both : i32[n] (function="cast")
    nest.store %y, %small (at=n)
  }
}

// A copy gets an iterator over the two words.
// CHECK-LABEL: title="copied"
// CHECK:      nest.iterator (var="word", extent=2)
// CHECK-NEXT: nest.load %x : i32[n, word] (at=2 * n + word)
// CHECK-NEXT: nest.store %y, {{.*}} (at=2 * n + word)
flow.kernel (title="copied") {
  %x = flow.tensor : i64[N] (title="x")
  %y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : i64[n] (at=n)
    nest.store %y, %v (at=n)
  }
}

// If the words of the fill differ, each has a load of its own.
// CHECK-LABEL: title="filled"
// CHECK:      nest.load %x, %i : i32[n] (index_at=n, rows=R, row_stride=2, fill=5)
// CHECK-NEXT: nest.load %x, %i : i32[n] (at=1, index_at=n, rows=R, row_stride=2, fill=1)
flow.kernel (title="filled") {
  %x = flow.tensor : i64[R] (title="x")
  %i = flow.tensor : i32[N] (title="i")
  %y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="R")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x, %i : i64[n] (index_at=n, rows=R, row_stride=1, fill=4294967301)
    nest.store %y, %v (at=n)
  }
}

// What a cast has just widened is stored whole.
// CHECK-LABEL: title="widened"
// CHECK:      nest.store %y, %wide (at=n)
flow.kernel (title="widened") {
  %x = flow.tensor : f32[N] (title="x")
  %y = flow.tensor : i64[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n] (at=n)
    %wide = nest.map %v : i64[n] (function="cast")
    nest.store %y, %wide (at=n)
  }
}

// A word of a load is a load. An inout that is read by words is written by words, so that it stays in place.
// CHECK-LABEL: title="parted"
// CHECK:      %high = nest.load %x : i32[n] (at=2 * n + 1)
// CHECK:      nest.store %x, %high (at=2 * n)
// CHECK-NEXT: nest.store %x, {{.*}} (at=2 * n + 1)
flow.kernel (title="parted") {
  %x = flow.tensor : i64[N] (title="x", role="inout")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : i64[n] (at=n)
    %high = nest.map %v : i32[n] (function="high_word")
    %wide = nest.map %high : i64[n] (function="cast")
    nest.store %x, %wide (at=n)
  }
}

// A product is carried along an iterator of its own.
// CHECK-LABEL: title="multiplied"
// CHECK:      nest.iterator (var="term", extent=N, kind="sequential")
// CHECK:      nest.carry
// CHECK:      nest.load %results : i32 (at=N - 1, masks={{.*}}, fill=1)
// CHECK-NOT:  nest.reduce
flow.kernel (title="multiplied") {
  %x = flow.tensor : i64[N] (title="x")
  %y = flow.tensor : i64[1] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : i64[n] (at=n)
    %all = nest.reduce %v : i64 (function="prod")
    nest.store %y, %all
  }
}
