// Vec IR written by hand: the vendor's SubReluCast on 512 halves, once in each of the three mask forms.
// Each output is i8(relu(a - b)). See docs/vec-ir.md.
flow.kernel (title="sub_relu_cast_forms") {
  %a = flow.tensor : f16[512] (title="a")
  %b = flow.tensor : f16[512] (title="b")
  %contiguous = flow.tensor : i8[512] (title="contiguous", role="out")
  %bitwise = flow.tensor : i8[512] (title="bitwise", role="out")
  %counted = flow.tensor : i8[512] (title="counted", role="out")
  flow.task (title="forms") {
    %src0 = vec.buffer : f16 (size=1024, address=0)
    %src1 = vec.buffer : f16 (size=1024, address=1024)
    %dst = vec.buffer : i8 (size=1536, address=2048)

    vec.load %src0, %a (length=1024)
    vec.load %src1, %b (length=1024)
    vec.set (event="MTE2_V")
    vec.wait (event="MTE2_V")

    // The wider type sets the lanes: 128 a repeat. They fill 8 blocks as f16, but only 4 as i8.
    vec.SubReluCast %dst, %src0, %src1 (mask=128, repeats=4, blocks=[1, 1, 1], strides=[4, 8, 8])
    vec.SubReluCast %dst, %src0, %src1 (at=[512, 0, 0], bits=[0xFFFFFFFFFFFFFFFF, 0xFFFFFFFFFFFFFFFF],
                                        repeats=4, blocks=[1, 1, 1], strides=[4, 8, 8])
    vec.SubReluCast %dst, %src0, %src1 (at=[1024, 0, 0], count=512)

    // The three wrote different bytes, so no barrier lies between them.
    vec.set (event="V_MTE3")
    vec.wait (event="V_MTE3")
    vec.store %contiguous, %dst (length=512)
    vec.store %bitwise, %dst (at=[0, 512], length=512)
    vec.store %counted, %dst (at=[0, 1024], length=512)
  }
}
