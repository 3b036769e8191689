builtin.module {
  flow.kernel (title="column_sums", file="kernels.asc", cores=2, line=15) {
    flow.source (text="kernel column_sums(x: f32[M, N]) -> (y: f32[N]) {", line=15)
    flow.source (text="    y = sum(x, axis=0)", line=16)
    %x = flow.tensor : f32[512, 256] (title="x", written=[M, N], line=15)
    %y = flow.tensor : f32[256] (title="y", role="out", written=[N], line=15)
    flow.parameter (var="M", fixed=512, line=15)
    flow.parameter (var="N", fixed=256, line=15)
    flow.task (title="streamed_columns", variant="streamed columns", cores=2, tile=[104, 128], fits="fits_streamed_columns", footprint=134656, line=16) {
      vec.set (event="MTE3_V", id=2)
      vec.set (event="V_MTE2")
      vec.set (event="V_MTE2", id=1)
      flow.for (var="item", start=core(), stop=2, step=2, slot=0, line=16) {
        flow.let (var="N_start", value=128 * item)
        %running_y = vec.buffer : f32 (size=512, address=106752, place=0, line=16)
        vec.wait (event="MTE3_V", id=2)
        vec.Duplicate %running_y (scalar=0.0, mask=64, repeats=2, line=16)
        flow.for (var="piece", stop=5, slot=(piece + 5 * (item // 2)) % 2, slots=2, load_slots=2, line=16) {
          flow.let (var="slot", value=(piece + 5 * (item // 2)) % 2)
          flow.let (var="M_start", value=104 * piece)
          flow.let (var="M_count", value=min(512 - M_start, 104), line=16)
          %x_1 = vec.buffer : f32 (size=53248, address=53248 * slot, place=1, line=16)
          vec.wait (event="V_MTE2", id=slot)
          vec.load %x_1, %x (at=[0, 256 * M_start + N_start], bursts=M_count, length=512, memory_gap=512, line=16)
          vec.set (event="MTE2_V", id=slot)
          vec.wait (event="MTE2_V", id=slot)
          %halves = vec.buffer : f32 (size=26624, address=107520, place=2, line=16)
          vec.Add %halves, %x_1, %x_1 (at=[0, 0, 128 * ceildiv(M_count, 2)], count=128 * (M_count // 2), group=1, line=16)
          %halves_u16 = vec.view %halves : u16 (line=16)
          %x_u16 = vec.view %x_1 : u16 (line=16)
          vec.Or %halves_u16, %x_u16, %x_u16 (at=[256 * (M_count // 2), 256 * (M_count // 2), 256 * (M_count // 2)], count=256 * (M_count % 2), group=1, line=16)
          vec.set (event="V_MTE2", id=slot)
          flow.for (var="level", stop=6, line=16) {
            flow.let (var="left", value=ceildiv(ceildiv(M_count, 2), shl(1, level)))
            vec.barrier
            vec.Add %halves, %halves, %halves (at=[0, 0, 128 * ceildiv(left, 2)], count=128 * (left // 2), group=2, line=16)
          }
          %y_1 = vec.buffer : f32 (size=512, address=134144, place=3, line=16)
          %y_u16 = vec.view %y_1 : u16 (line=16)
          vec.barrier
          vec.Or %y_u16, %halves_u16, %halves_u16 (mask=128, repeats=2, line=16)
          vec.barrier
          vec.Add %running_y, %running_y, %y_1 (mask=64, repeats=2, line=16)
        }
        vec.set (event="V_MTE3", id=2)
        vec.wait (event="V_MTE3", id=2)
        vec.store %y, %running_y (at=[N_start, 0], length=512, line=16)
        vec.set (event="MTE3_V", id=2)
      }
      vec.wait (event="MTE3_V", id=2)
      vec.wait (event="V_MTE2")
      vec.wait (event="V_MTE2", id=1)
    }
  }
}
