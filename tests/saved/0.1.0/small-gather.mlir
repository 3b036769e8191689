builtin.module {
  flow.kernel (title="scale", file="kernels.asc", line=7) {
    flow.source (text="kernel scale(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) {", line=7)
    flow.source (text="    y = x * w", line=8)
    %x = flow.tensor : f32[3000, 100] (title="x", written=[M, N], line=7)
    %w = flow.tensor : f32[100] (title="w", written=[N], line=7)
    %y = flow.tensor : f32[3000, 100] (title="y", role="out", written=[M, N], line=7)
    flow.parameter (var="M", fixed=3000, line=7)
    flow.parameter (var="N", fixed=100, line=7)
    flow.task (title="seamless_map", variant="seamless map", cores=23, tile=[72, 100], fits="fits_seamless_map", footprint=120832, line=8) {
      %w_1 = vec.buffer : f32 (size=512, address=62464, place=2, line=8)
      vec.load %w_1, %w (length=400, line=8)
      vec.set (event="MTE2_V", id=3)
      vec.wait (event="MTE2_V", id=3)
      %position = vec.buffer : f32 (size=3584, address=63232, place=3, line=8)
      vec.Duplicate %position (scalar=0.0, mask=64, line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=1.0, bits=[12297829382473034410, 0], line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=2.0, bits=[14757395258967641292, 0], line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=4.0, bits=[17361641481138401520, 0], line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=8.0, bits=[18374966859414961920, 0], line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=16.0, bits=[18446462603027742720, 0], line=8)
      vec.barrier
      vec.Adds %position, %position (scalar=32.0, bits=[18446744069414584320, 0], line=8)
      flow.for (var="doubling", stop=4, line=8) {
        flow.let (var="done", value=shl(64, doubling))
        vec.barrier
        vec.Adds %position, %position (at=[done, 0], scalar=to_real(done), count=min(done, 896 - done), line=8)
      }
      %offsets = vec.buffer : f32 (size=3584, address=67072, place=4, line=8)
      vec.Duplicate %offsets (scalar=0.0, count=896, line=8)
      %index = vec.buffer : f32 (size=3584, address=70656, place=5, line=8)
      vec.barrier
      vec.Adds %index, %position (scalar=0.5, count=896, line=8)
      vec.barrier
      vec.Muls %index, %index (scalar=0.01, count=896, line=8)
      vec.barrier
      vec.Cast %index, %index (mode="FLOOR", count=896, line=8)
      vec.barrier
      vec.Axpy %position, %index (scalar=-100.0, count=896, line=8)
      vec.Axpy %offsets, %index (scalar=0.0, count=896, line=8)
      vec.barrier
      vec.Axpy %offsets, %position (scalar=4.0, count=896, line=8)
      vec.barrier
      vec.Mins %offsets, %offsets (scalar=412.0, count=896, line=8)
      %offsets_1 = vec.buffer : i32 (size=3584, address=67072, place=4, line=8)
      vec.barrier
      vec.Cast %offsets_1, %offsets (mode="RINT", count=896, line=8)
      %offsets_u32 = vec.view %offsets_1 : u32 (line=8)
      %y_1 = vec.buffer : f32 (size=3584, address=58624, place=6, line=8)
      vec.barrier
      vec.Gather %y_1, %w_1, %offsets_u32 (count=832, line=8)
      vec.set (event="MTE3_V")
      vec.set (event="MTE3_V", id=1)
      vec.set (event="V_MTE2")
      vec.set (event="V_MTE2", id=1)
      flow.for (var="item", start=core(), stop=42, step=23, slot=item // 23 % 2, slots=2, load_slots=2, line=8) {
        flow.let (var="slot", value=item // 23 % 2)
        flow.let (var="M_start", value=72 * item)
        flow.let (var="M_count", value=min(3000 - M_start, 72), line=8)
        %x_1 = vec.buffer : f32 (size=29184, address=29184 * slot, place=0, line=8)
        flow.let (var="burst_bytes2", value=400 * M_count)
        vec.wait (event="V_MTE2", id=slot)
        vec.load %x_1, %x (at=[0, 100 * M_start], length=burst_bytes2, line=8)
        vec.set (event="MTE2_V", id=slot)
        vec.wait (event="MTE2_V", id=slot)
        %y_2 = vec.buffer : f32 (size=29184, address=29184 * slot + 62464, place=1, line=8)
        flow.let (var="calls", value=ceildiv(M_count, 8))
        vec.wait (event="MTE3_V", id=slot)
        vec.counter (count=800, line=8) {
          flow.for (var="i", stop=calls, parallel=true, line=8) {
            vec.Mul %y_2, %x_1, %y_1 (at=[800 * i, 800 * i, 0], blocks=[1, 1, 1], strides=[8, 8, 8], line=8)
          }
        }
        vec.set (event="V_MTE2", id=slot)
        vec.set (event="V_MTE3", id=slot)
        vec.wait (event="V_MTE3", id=slot)
        vec.store %y, %y_2 (at=[100 * M_start, 0], length=burst_bytes2, line=8)
        vec.set (event="MTE3_V", id=slot)
      }
      vec.wait (event="MTE3_V")
      vec.wait (event="MTE3_V", id=1)
      vec.wait (event="V_MTE2")
      vec.wait (event="V_MTE2", id=1)
    }
  }
}
