// Hand-written, so that tuning the compiler does not change the golden file beside it.
flow.kernel (title="scale_rows", bindings=[["T", "f16"]], file="some/folder/scale.asc") {
  flow.source (text="kernel scale_rows<T: float>(x: T[M, N], gain: f32) -> (y: T[M, N], top: f32[]) {", line=1)
  flow.source (text="    require N % 16 == 0 & N <= 64", line=2)
  flow.source (text="    y = x * (gain / sqrt(N))", line=3)
  flow.source (text="    top = max(x[0])", line=4)
  %x = flow.tensor : f16[M, N] (title="x")
  flow.parameter (var="gain", kind="f32")
  %y = flow.tensor : f16[M, N] (title="y", role="out")
  %top = flow.tensor : f32 (title="top", role="out")
  flow.parameter (var="M")
  flow.parameter (var="N")
  flow.require (condition=N % 16 == 0 && 0 < N && N <= 64, message="N must be 16, 32, 48 or 64", line=2)
  flow.let (var="unused", value=M * N)
  flow.define (title="fits", parameters=["rows"], value=8 * align(rows * max(N, 16), 128) <= 188416 && align(rows * max(N, 16), 128) <= 16320)
  %kept = flow.tensor : f32[1] (title="kept", role="workspace")
  flow.if (condition=M <= 8) {
    flow.let (var="rows", value=M)
    flow.task (title="few_rows", variant="all rows on one core", cores=min(M, 1)) {
      %in = vec.buffer : f16 (size=1024, address=0)
      vec.load %in, %x (length=2 * rows * N, line=3)
      vec.set (event="MTE2_V")
      vec.wait (event="MTE2_V")
      vec.Muls %in, %in (scalar=fdiv(gain, fsqrt(to_real(N))), mask=N, repeats=rows, strides=[N // 16, N // 16], line=3)
      vec.set (event="V_MTE3")
      vec.wait (event="V_MTE3")
      vec.store %y, %in (length=2 * rows * N, line=3)
    }
  } else {
    flow.largest (var="rows", low=1, high=ceildiv(M, 4), condition=fits(rows))
    flow.task (title="many_rows", variant="tiles of rows", cores=4) {
      flow.if (condition=100000000 < M * N) {
        vec.bypass_l2 %x
      }
      %wide = vec.buffer : f32 (size=4 * align(rows * N, 128), address=0)
      vec.set (event="MTE3_MTE2", id=0)
      vec.set (event="MTE3_MTE2", id=1)
      flow.for (var="tile", start=core(), stop=ceildiv(M, rows), step=4) {
        flow.let (var="slot", value=tile // 4 % 2)
        flow.let (var="count", value=min(rows, M - tile * rows) * N)
        flow.let (var="idle", value=count + 1)
        %in = vec.buffer : f16 (size=2 * align(rows * N, 128), address=(4 + 2 * slot) * align(rows * N, 128))
        vec.wait (event="MTE3_MTE2", id=slot)
        vec.load %in, %x (at=[0, tile * rows * N], length=2 * count, line=3)
        vec.set (event="MTE2_V")
        vec.wait (event="MTE2_V")
        vec.counter (count=count, line=3) {
          vec.barrier
          vec.Cast %wide, %in (mode="NONE", line=3)
          vec.barrier
          vec.Muls %wide, %wide (scalar=fdiv(gain, fsqrt(to_real(N))), line=3)
        }
        vec.barrier
        vec.Cast %in, %wide (mode="RINT", count=count, line=3)
        vec.set (event="V_MTE3")
        vec.wait (event="V_MTE3")
        vec.store %y, %in (at=[tile * rows * N, 0], length=2 * count, line=3)
        vec.set (event="MTE3_MTE2", id=slot)
      }
      vec.wait (event="MTE3_MTE2", id=0)
      vec.wait (event="MTE3_MTE2", id=1)
    }
  }
  flow.task (title="first_row") {
    %row = vec.buffer : f16 (size=128, address=0)
    %wide = vec.buffer : f32 (size=256, address=128)
    %most = vec.buffer : f32 (size=32, address=384)
    vec.load %row, %x (length=2 * N, line=4)
    vec.barrier (pipe="ALL")
    vec.Cast %wide, %row (mode="NONE", bits=[shl(1, N) - 1, 0], line=4)
    vec.barrier
    vec.WholeReduceMax %most, %wide (mask=N, line=4)
    vec.barrier (pipe="ALL")
    vec.store %kept, %most (length=4, line=4)
  }
  flow.task (title="hand_over", launch=1, why="it reads what the first launch wrote") {
    %most = vec.buffer : f32 (size=32, address=0)
    vec.load %most, %kept (length=4, line=4)
    vec.barrier (pipe="ALL")
    vec.store %top, %most (length=4, line=4)
  }
}
