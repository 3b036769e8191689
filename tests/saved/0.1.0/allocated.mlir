builtin.module {
  flow.kernel (title="scale", file="kernels.asc", cores=2, line=7) {
    flow.source (text="kernel scale(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) {", line=7)
    flow.source (text="    y = x * w", line=8)
    %x = flow.tensor : f32[3000, 256] (title="x", written=[M, N], line=7)
    %w = flow.tensor : f32[256] (title="w", written=[N], line=7)
    %y = flow.tensor : f32[3000, 256] (title="y", role="out", written=[M, N], line=7)
    flow.parameter (var="M", fixed=3000, line=7)
    flow.parameter (var="N", fixed=256, line=7)
    flow.task (title="rows", variant="rows", cores=2, tile=[40, 256], fits="fits_rows", footprint=165376, line=8) {
      %w_1 = vec.buffer : f32 (size=1024, address=82176, place=2, line=8)
      vec.load %w_1, %w (length=1024, line=8)
      flow.for (var="item", start=core(), stop=75, step=2, slot=item // 2 % 2, slots=2, load_slots=2, line=8) {
        flow.let (var="slot", value=item // 2 % 2)
        flow.let (var="M_start", value=40 * item)
        %x_1 = vec.buffer : f32 (size=40960, address=40960 * slot, place=0, line=8)
        vec.load %x_1, %x (at=[0, 256 * M_start], length=40960, line=8)
        %y_1 = vec.buffer : f32 (size=40960, address=40960 * slot + 83456, place=1, line=8)
        vec.counter (count=2560, line=8) {
          flow.for (var="i", stop=4, parallel=true, line=8) {
            vec.Mul %y_1, %x_1, %w_1 (at=[64 * i, 64 * i, 64 * i], blocks=[1, 1, 1], strides=[32, 32, 0], line=8)
          }
        }
        vec.store %y, %y_1 (at=[256 * M_start, 0], length=40960, line=8)
      }
    }
  }
}
