builtin.module {
  flow.kernel (title="shift", file="kernels.asc", line=11) {
    flow.source (text="kernel shift(x: f32[M, N], b: f32[M]) -> (y: f32[M, N]) {", line=11)
    flow.source (text="    y = x + b[:, None]", line=12)
    %x = flow.tensor : f32[3000, 100] (title="x", written=[M, N], line=11)
    %b = flow.tensor : f32[3000] (title="b", written=[M], line=11)
    %y = flow.tensor : f32[3000, 100] (title="y", role="out", written=[M, N], line=11)
    flow.parameter (var="M", fixed=3000, line=11)
    flow.parameter (var="N", fixed=100, line=11)
    flow.task (title="seamless_map", variant="seamless map", cores=23, tile=[48, 100], fits="fits_seamless_map", footprint=80384, line=12) {
      vec.set (event="MTE3_V")
      vec.set (event="MTE3_V", id=1)
      vec.set (event="V_MTE2")
      vec.set (event="V_MTE2", id=1)
      flow.for (var="item", start=core(), stop=63, step=23, slot=item // 23 % 2, slots=2, load_slots=2, line=12) {
        flow.let (var="slot", value=item // 23 % 2)
        flow.let (var="M_start", value=48 * item)
        flow.let (var="M_count", value=min(3000 - M_start, 48))
        %b_1 = vec.buffer : f32 (size=512, address=512 * slot, place=0, small=true, line=12)
        flow.let (var="burst_bytes", value=4 * M_count)
        vec.wait (event="V_MTE2", id=slot)
        vec.load %b_1, %b (at=[0, M_start], length=burst_bytes, line=12)
        %x_1 = vec.buffer : f32 (size=19456, address=19456 * slot + 1024, place=1, line=12)
        flow.let (var="burst_bytes2", value=400 * M_count)
        vec.load %x_1, %x (at=[0, 100 * M_start], length=burst_bytes2, line=12)
        vec.set (event="MTE2_V", id=slot)
        vec.wait (event="MTE2_V", id=slot)
        %y_1 = vec.buffer : f32 (size=19456, address=19456 * slot + 39936, place=2, line=12)
        %b_spread = vec.buffer : f32 (size=1536, address=78848, place=3, line=12)
        flow.let (var="groups", value=ceildiv(M_count, 8))
        vec.barrier
        vec.Brcb %b_spread, %b_1 (repeats=groups, line=12)
        vec.barrier
        vec.wait (event="MTE3_V", id=slot)
        flow.for (var="phase", stop=8, parallel=true, line=12) {
          flow.let (var="skipped", value=100 * phase % 8)
          flow.for (var="strip", stop=2, parallel=true, line=12) {
            vec.Add %y_1, %x_1, %b_spread (at=[100 * phase + 64 * strip - skipped, 100 * phase + 64 * strip - skipped, 8 * phase], bits=[lane_range(skipped - 64 * strip, skipped + 100 - 64 * strip), 0], repeats=ceildiv(M_count - phase, 8), blocks=[1, 1, 0], strides=[100, 100, 8], line=12)
          }
        }
        vec.set (event="V_MTE2", id=slot)
        vec.set (event="V_MTE3", id=slot)
        vec.wait (event="V_MTE3", id=slot)
        vec.store %y, %y_1 (at=[100 * M_start, 0], length=burst_bytes2, line=12)
        vec.set (event="MTE3_V", id=slot)
      }
      vec.wait (event="MTE3_V")
      vec.wait (event="MTE3_V", id=1)
      vec.wait (event="V_MTE2")
      vec.wait (event="V_MTE2", id=1)
    }
  }
}
