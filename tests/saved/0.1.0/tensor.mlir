builtin.module {
  flow.kernel (title="spread", file="kernels.asc", line=3) {
    flow.source (text="kernel spread(x: f32[N]) -> (y: f32[]) {", line=3)
    flow.source (text="    y = var(x)", line=4)
    %x = flow.tensor : f32[N] (title="x", line=3)
    %y = flow.tensor : f32 (title="y", role="out", line=3)
    flow.parameter (var="N", line=3)
    %x_1 = tensor.read %x : f32[N] (line=4)
    %0 = tensor.reduce %x_1 : f32[1] (function="var", axes=[0], line=4)
    %y_1 = tensor.reshape %0 : f32 (line=4)
    tensor.write %y, %y_1 (line=4)
  }
}
