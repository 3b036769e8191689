// Hand-written nests that use what the language cannot say yet.

flow.kernel (title="running_sum") {
  %x = flow.tensor : f32[T, N] (title="x")
  %y = flow.tensor : f32[T, N] (title="y", role="out")
  flow.parameter (var="T")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="t", extent=T)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[n, t] (at=N * t + n)
    %sums = nest.scan %v : f32[n, t] (function="sum", along="t")
    nest.store %y, %sums (at=N * t + n)
  }
}

flow.kernel (title="peaks_over_mean") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %least = nest.reduce %v : f32[m] (function="min")
    %above = nest.map %v, %least : f32[m, n] (function="sub")
    %peaks = nest.scan %above : f32[m, n] (function="max", along="n")
    %total = nest.reduce %peaks : f32[m] (function="sum")
    nest.store %y, %total (at=m)
  }
}

// state = state * a[t] + u[t]; y[t] = sum(state), for a state of four numbers in each channel.
flow.kernel (title="recurrence") {
  %a = flow.tensor : f32[T, N] (title="a")
  %u = flow.tensor : f32[T, 4, N] (title="u")
  %first = flow.tensor : f32[4, N] (title="first")
  %y = flow.tensor : f32[T, N] (title="y", role="out")
  flow.parameter (var="T")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="t", extent=T, kind="sequential")
    nest.iterator (var="k", extent=4, kind="whole")
    nest.iterator (var="n", extent=N)
    %decay = nest.load %a : f32[n, t] (at=N * t + n)
    %input = nest.load %u : f32[k, n, t] (at=4 * N * t + N * k + n)
    %start = nest.load %first : f32[k, n] (at=N * k + n)
    %states = nest.carry %start : f32[k, n, t] (along="t") with %state : f32[k, n, t] {
      %decayed = nest.map %state, %decay : f32[k, n, t] (function="mul")
      %next = nest.map %decayed, %input : f32[k, n, t] (function="add")
      flow.yield %next
    }
    %out = nest.reduce %states : f32[n, t] (function="sum")
    nest.store %y, %out (at=N * t + n)
  }
}

flow.kernel (title="add_rows") {
  %table = flow.tensor : f32[R, N] (title="table", role="inout")
  %index = flow.tensor : i32[B] (title="index")
  %rows = flow.tensor : f32[B, N] (title="rows")
  flow.parameter (var="R")
  flow.parameter (var="N")
  flow.parameter (var="B")
  nest.generic {
    nest.iterator (var="b", extent=B)
    nest.iterator (var="n", extent=N)
    %v = nest.load %rows : f32[b, n] (at=N * b + n)
    nest.store %table, %v, %index (at=n, index_at=b, rows=R, row_stride=N, combine="sum")
  }
}

flow.kernel (title="raise_to_column_peaks") {
  %peaks = flow.tensor : f32[N] (title="peaks", role="inout")
  %x = flow.tensor : f32[M, N] (title="x")
  flow.parameter (var="N")
  flow.parameter (var="M")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    nest.store %peaks, %v (at=n, combine="max")
  }
}

// The sum of each element and its two neighbours in the row, with 7 beyond the ends.
flow.kernel (title="neighbours") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M, N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %left = nest.load %x : f32[m, n] (at=N * m + n - 1, masks=[[n - 1, N]], fill=7.0)
    %own = nest.load %x : f32[m, n] (at=N * m + n)
    %right = nest.load %x : f32[m, n] (at=N * m + n + 1, masks=[[n + 1, N]], fill=7.0)
    %two = nest.map %left, %own : f32[m, n] (function="add")
    %three = nest.map %two, %right : f32[m, n] (function="add")
    nest.store %y, %three (at=N * m + n)
  }
}

// A reduction of the author's own: the range of a row, from its two ends.
flow.kernel (title="spread") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[M] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="m", extent=M)
    nest.iterator (var="n", extent=N)
    %v = nest.load %x : f32[m, n] (at=N * m + n)
    %range = nest.fold %v : f32[m] (var="p", init=[inf, -inf]) piece with %part : f32[m, n] {
      %low = nest.reduce %part : f32[m] (function="min")
      %high = nest.reduce %part : f32[m] (function="max")
      flow.yield %low, %high
    } combine with %lows : f32[m, p], %highs : f32[m, p] {
      %low = nest.reduce %lows : f32[m] (function="min")
      %high = nest.reduce %highs : f32[m] (function="max")
      flow.yield %low, %high
    } finish with %low : f32[m], %high : f32[m] {
      %difference = nest.map %high, %low : f32[m] (function="sub")
      flow.yield %difference
    }
    nest.store %y, %range (at=m)
  }
}

// Two nests, of which the first needs the second, and which use one name for different iterators.
flow.kernel (title="two_nests") {
  %x = flow.tensor : f32[M, N] (title="x")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  %doubled = flow.tensor : f32[M, N] (title="doubled", role="workspace")
  nest.generic {
    nest.iterator (var="i", extent=N)
    nest.iterator (var="j", extent=M)
    %v = nest.load %doubled : f32[i, j] (at=N * j + i)
    %sums = nest.reduce %v : f32[i] (function="sum")
    nest.store %y, %sums (at=i)
  }
  nest.generic {
    nest.iterator (var="i", extent=M * N)
    %v = nest.load %x : f32[i] (at=i)
    %twice = nest.map %v, %v : f32[i] (function="add")
    nest.store %doubled, %twice (at=i)
  }
}
