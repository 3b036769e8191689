builtin.module {
  flow.kernel (title="shift", file="kernels.asc", line=11) {
    flow.source (text="kernel shift(x: f32[M, N], b: f32[M]) -> (y: f32[M, N]) {", line=11)
    flow.source (text="    y = x + b[:, None]", line=12)
    %x = flow.tensor : f32[M, N] (title="x", line=11)
    %b = flow.tensor : f32[M] (title="b", line=11)
    %y = flow.tensor : f32[M, N] (title="y", role="out", line=11)
    flow.parameter (var="M", line=11)
    flow.parameter (var="N", fixed=100, line=11)
    flow.if (condition=0 < M * N) {
      flow.define (title="estimate_us", parameters=["cycles", "loaded", "stored", "traffic", "shares"], value=fadd(fmax(fmul(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), fdiv(to_real(ceildiv(shares, min(shares, max(min(to_int(fsqrt(fdiv(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), 0.04))), 48), 1)))), to_real(shares))), fdiv(to_real(traffic), 1500000.0)), fmul(to_real(min(shares, max(min(to_int(fsqrt(fdiv(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), 0.04))), 48), 1))), 0.04)))
      flow.let (var="packed_map_us", value=estimate_us(24 * (M * N // 4096) + 50 * N * align(M, 8) // 128 + 2500 * min(ceildiv(M, 8), 48), 4 * M * N + 4 * M, 4 * M * N, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16, max(ceildiv(M, 8), 1)))
      flow.define (title="fits_packed_map", parameters=["M_tile", "doubled"], value=M_tile <= 16320 && M_tile * N <= 16320 && select(248 < M_tile, select(M_tile <= 896, align(M_tile, 64), align(M_tile, 128)), align(M_tile, 8)) <= 16320 && N * select(248 < M_tile, select(M_tile <= 896, align(M_tile, 64), align(M_tile, 128)), align(M_tile, 8)) <= 16320)
      flow.let (var="packed_map_cost", value=select(not(N % 32 == 0) && N < 32 && fits_packed_map(min(M, 8), 2), packed_map_us, inf))
      flow.let (var="seamless_map_us", value=estimate_us(M * (N // 32) + 2 * M + 264 * (M * N // 8192) + 2 * M * N // 128 + 500 * min(M, 48) + 150, 4 * M * N + 4 * M, 4 * M * N, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16, max(M, 1)))
      flow.define (title="fits_seamless_map", parameters=["M_tile", "doubled"], value=M_tile <= 16320 && M_tile * N <= 16320 && align(N * align(M_tile, 8), 32) <= 16320 && 8 * M_tile <= 16320)
      flow.let (var="seamless_map_cost", value=select(not(N % 32 == 0) && N < 256 && fits_seamless_map(min(M, 1), 2), seamless_map_us, inf))
      flow.let (var="map_us", value=estimate_us(24 * (M * N // 8192) + 2 * M * align(N, 8) // 128, 4 * M * N + 4 * M, 4 * M * N, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192))) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192)), max(M * ceildiv(N, 128), 1)))
      flow.let (var="map_tight_us", value=estimate_us(24 * (M * N // 8192) + select(N <= 248, 2 * M * align(N, 8) // 128, 15 * M + 2 * M * align(N, 8) // 128), 4 * M * N + 4 * M, 4 * M * N, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16, max(M * ceildiv(N, 128), 1)))
      flow.let (var="tight", value=N % 8 == 0 && N <= 1024 && (N <= 248 || flt(map_tight_us, map_us)))
      flow.define (title="fits_map", parameters=["N_tile", "M_tile", "doubled"], value=M_tile <= 16320 && M_tile * N_tile <= 16320 && M_tile * select(tight && N == N_tile, N_tile, select(248 < N_tile, select(N_tile <= 896, align(N_tile, 64), align(N_tile, 128)), align(N_tile, 8))) <= 16320 && 8 * M_tile * select(select(tight && N == N_tile, N_tile, select(248 < N_tile, select(N_tile <= 896, align(N_tile, 64), align(N_tile, 128)), align(N_tile, 8))) % 128 == 0, 2, 1) <= 16320)
      flow.let (var="map_cost", value=select(fits_map(min(N, 64), min(M, 1), 2), select(tight, map_tight_us, map_us), inf))
      flow.let (var="best_us", value=fmin(seamless_map_cost, map_cost))
      flow.let (var="best_us2", value=fmin(packed_map_cost, best_us))
      flow.require (condition=flt(best_us2, inf), message="too many tensors are live at once to fit on chip")
      flow.if (condition=fle(packed_map_cost, best_us)) {
        flow.largest (var="doubled", low=2, high=2, condition=fits_packed_map(min(M, 8), doubled))
        flow.largest (var="M_steps", low=1, high=ceildiv(min(M, 16320), 8), condition=fits_packed_map(min(M, 8 * M_steps), doubled))
        flow.let (var="M_most", value=select(M <= 8 * M_steps, max(M, 1), select(64 <= 8 * M_steps, 8 * M_steps - 8 * M_steps % 64, 8 * M_steps)))
        flow.let (var="memory_us", value=fdiv(to_real(4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16), 1500000.0))
        flow.let (var="vector_us", value=fdiv(to_real(50 * N * align(M, 8) // 128), 1800.0))
        flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * M), 100000.0))
        flow.let (var="store_us", value=fdiv(to_real(4 * M * N), 135000.0))
        flow.let (var="fewest_tiles", value=max(ceildiv(M, M_most), 1))
        flow.define (title="core_us_packed_map", parameters=["cores_wanted", "rounds"], value=fadd(fadd(fadd(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), fmul(fmax(fmax(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), to_real(rounds - 1))))
        flow.largest (var="cores_wanted", low=1, high=48, condition=flt(40.0, memory_us) || flt(fadd(fmax(fmin(core_us_packed_map(cores_wanted + cores_wanted // 8, ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8)), core_us_packed_map(cores_wanted + cores_wanted // 8, max(ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8), 3))), memory_us), fmul(to_real(cores_wanted + cores_wanted // 8), 0.04)), fadd(fmax(fmin(core_us_packed_map(cores_wanted - cores_wanted // 8 - 1, ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1)), core_us_packed_map(cores_wanted - cores_wanted // 8 - 1, max(ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1), 3))), memory_us), fmul(to_real(cores_wanted - cores_wanted // 8 - 1), 0.04))))
        flow.largest (var="rounds", low=ceildiv(fewest_tiles, cores_wanted), high=ceildiv(fewest_tiles, cores_wanted) + 64, condition=flt(core_us_packed_map(cores_wanted, rounds), core_us_packed_map(cores_wanted, rounds - 1)))
        flow.let (var="M_even", value=ceildiv(M, max(align(max(ceildiv(M, M_most), cores_wanted * rounds), cores_wanted), ceildiv(M, M_most))))
        flow.let (var="M_tile", value=max(min(M_most, select(64 <= M_even, align(M_even, 64), align(M_even, 8))), 1))
        flow.let (var="M_tiles", value=ceildiv(M, M_tile))
        flow.let (var="cores", value=min(M_tiles, cores_wanted))
        flow.let (var="exceeds_l2", value=201326592 < 8 * M * N + 4 * M)
        flow.let (var="M_pitch", value=select(248 < M_tile, select(M_tile <= 896, align(M_tile, 64), align(M_tile, 128)), align(M_tile, 8)))
        flow.let (var="table_lanes", value=align(M_pitch * N, 128))
        flow.let (var="positions", value=align(table_lanes, 64))
        flow.let (var="doublings", value=log2ceil(positions // 64))
        flow.let (var="inverse", value=fdiv(1.0, to_real(M_pitch)))
        flow.let (var="by_blocks", value=M_pitch // 8 < N && 8 * (M_pitch // 8) <= 255 && not(M_pitch // 8 % 8 == 0))
        flow.let (var="by_strips", value=M_pitch // 8 < 8 * N && M_pitch // 8 <= 255 && M_pitch // 8 % 8 == 0)
        flow.let (var="call_step", value=select(by_blocks, 1, select(by_strips, 8, M_pitch // 8)))
        flow.let (var="call_step2", value=select(by_blocks, 1, select(by_strips, 8, 0)))
        flow.let (var="block_step", value=select(by_blocks, M_pitch // 8, 1))
        flow.let (var="block_step2", value=select(by_blocks, 0, 1))
        flow.let (var="repeat_step", value=select(by_blocks, 8 * (M_pitch // 8), select(by_strips, M_pitch // 8, 8)))
        flow.let (var="repeat_step2", value=select(by_blocks, 0, select(by_strips, 0, 8)))
        flow.let (var="table_lanes2", value=align(M_tile * N, 128))
        flow.let (var="positions2", value=align(table_lanes2, 64))
        flow.let (var="doublings2", value=log2ceil(positions2 // 64))
        flow.let (var="inverse2", value=fdiv(1.0, to_real(N)))
        flow.task (title="packed_map", variant="packed map", cores=cores, tile=[N, M_tile], fits="fits_packed_map", line=12) {
          flow.if (condition=exceeds_l2) {
            vec.bypass_l2 %x
          }
          flow.let (var="N_count", value=N)
          %position = vec.buffer : f32 (size=4 * align(table_lanes, 128), line=12)
          vec.Duplicate %position (scalar=0.0, mask=64, line=12)
          vec.Adds %position, %position (scalar=1.0, bits=[12297829382473034410, 0], line=12)
          vec.Adds %position, %position (scalar=2.0, bits=[14757395258967641292, 0], line=12)
          vec.Adds %position, %position (scalar=4.0, bits=[17361641481138401520, 0], line=12)
          vec.Adds %position, %position (scalar=8.0, bits=[18374966859414961920, 0], line=12)
          vec.Adds %position, %position (scalar=16.0, bits=[18446462603027742720, 0], line=12)
          vec.Adds %position, %position (scalar=32.0, bits=[18446744069414584320, 0], line=12)
          flow.for (var="doubling", stop=doublings, line=12) {
            flow.let (var="done", value=shl(64, doubling))
            vec.Adds %position, %position (at=[done, 0], scalar=to_real(done), count=min(done, positions - done), line=12)
          }
          %offsets = vec.buffer : f32 (size=4 * align(table_lanes, 128), line=12)
          vec.Duplicate %offsets (scalar=0.0, count=table_lanes, line=12)
          %index = vec.buffer : f32 (size=4 * align(table_lanes, 128), line=12)
          vec.Adds %index, %position (scalar=0.5, count=table_lanes, line=12)
          vec.Muls %index, %index (scalar=inverse, count=table_lanes, line=12)
          vec.Cast %index, %index (mode="FLOOR", count=table_lanes, line=12)
          vec.Axpy %position, %index (scalar=to_real(-M_pitch), count=table_lanes, line=12)
          vec.Axpy %offsets, %index (scalar=4.0, count=table_lanes, line=12)
          vec.Axpy %offsets, %position (scalar=to_real(4 * N), count=table_lanes, line=12)
          vec.Mins %offsets, %offsets (scalar=to_real(4 * M_tile * N - 4), count=table_lanes, line=12)
          %offsets_1 = vec.buffer : i32 (size=4 * align(table_lanes, 128), line=12)
          vec.Cast %offsets_1, %offsets (mode="RINT", count=table_lanes, line=12)
          %offsets_u32 = vec.view %offsets_1 : u32 (line=12)
          %position_1 = vec.buffer : f32 (size=4 * align(table_lanes2, 128), line=12)
          vec.Duplicate %position_1 (scalar=0.0, mask=64, line=12)
          vec.Adds %position_1, %position_1 (scalar=1.0, bits=[12297829382473034410, 0], line=12)
          vec.Adds %position_1, %position_1 (scalar=2.0, bits=[14757395258967641292, 0], line=12)
          vec.Adds %position_1, %position_1 (scalar=4.0, bits=[17361641481138401520, 0], line=12)
          vec.Adds %position_1, %position_1 (scalar=8.0, bits=[18374966859414961920, 0], line=12)
          vec.Adds %position_1, %position_1 (scalar=16.0, bits=[18446462603027742720, 0], line=12)
          vec.Adds %position_1, %position_1 (scalar=32.0, bits=[18446744069414584320, 0], line=12)
          flow.for (var="doubling", stop=doublings2, line=12) {
            flow.let (var="done2", value=shl(64, doubling))
            vec.Adds %position_1, %position_1 (at=[done2, 0], scalar=to_real(done2), count=min(done2, positions2 - done2), line=12)
          }
          %offsets_2 = vec.buffer : f32 (size=4 * align(table_lanes2, 128), line=12)
          vec.Duplicate %offsets_2 (scalar=0.0, count=table_lanes2, line=12)
          %index_1 = vec.buffer : f32 (size=4 * align(table_lanes2, 128), line=12)
          vec.Adds %index_1, %position_1 (scalar=0.5, count=table_lanes2, line=12)
          vec.Muls %index_1, %index_1 (scalar=inverse2, count=table_lanes2, line=12)
          vec.Cast %index_1, %index_1 (mode="FLOOR", count=table_lanes2, line=12)
          vec.Axpy %position_1, %index_1 (scalar=to_real(-N), count=table_lanes2, line=12)
          vec.Axpy %offsets_2, %index_1 (scalar=4.0, count=table_lanes2, line=12)
          vec.Axpy %offsets_2, %position_1 (scalar=to_real(4 * M_pitch), count=table_lanes2, line=12)
          vec.Mins %offsets_2, %offsets_2 (scalar=to_real(4 * M_pitch * N - 4), count=table_lanes2, line=12)
          %offsets_3 = vec.buffer : i32 (size=4 * align(table_lanes2, 128), line=12)
          vec.Cast %offsets_3, %offsets_2 (mode="RINT", count=table_lanes2, line=12)
          %offsets_u32_1 = vec.view %offsets_3 : u32 (line=12)
          flow.for (var="item", start=core(), stop=M_tiles, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=12) {
            flow.let (var="M_start", value=M_tile * item)
            flow.let (var="M_count", value=min(M_tile, M - M_start))
            %x_1 = vec.buffer : f32 (size=4 * align(M_tile * N, 128), line=12)
            flow.let (var="burst_bytes", value=4 * M_count * N)
            vec.load %x_1, %x (at=[0, M_start * N], length=burst_bytes, line=12)
            %b_1 = vec.buffer : f32 (size=4 * align(M_pitch, 128), line=12)
            flow.let (var="burst_bytes2", value=4 * M_count)
            vec.load %b_1, %b (at=[0, M_start], length=burst_bytes2, line=12)
            %x_2 = vec.buffer : f32 (size=4 * align(M_pitch * N, 128), line=12)
            flow.let (var="repeats", value=ceildiv(M_pitch * N + M_count - M_pitch, 64))
            vec.Gather %x_2, %x_1, %offsets_u32 (count=64 * repeats, line=12)
            %y_1 = vec.buffer : f32 (size=4 * align(M_pitch * N, 128), line=12)
            flow.let (var="strips", value=ceildiv(ceildiv(M_count, 8), 8))
            flow.let (var="calls", value=select(by_blocks, ceildiv(M_count, 8), select(by_strips, strips, N)))
            flow.let (var="call_blocks", value=select(by_blocks, min(N, align(N, 8)), select(by_strips, 8 * N, select(M_pitch // 8 % 8 == 0, 8 * strips, ceildiv(M_count, 8)))))
            vec.counter (count=8 * call_blocks, line=12) {
              flow.for (var="i", stop=calls, parallel=true, line=12) {
                vec.Add %y_1, %x_2, %b_1 (at=[8 * call_step * i, 8 * call_step * i, 8 * call_step2 * i], blocks=[block_step, block_step, block_step2], strides=[repeat_step, repeat_step, repeat_step2], line=12)
              }
            }
            %y_2 = vec.buffer : f32 (size=4 * align(M_tile * N, 128), line=12)
            flow.let (var="repeats2", value=ceildiv(M_count * N, 64))
            vec.Gather %y_2, %y_1, %offsets_u32_1 (count=64 * repeats2, line=12)
            vec.store %y, %y_2 (at=[M_start * N, 0], length=burst_bytes, line=12)
          }
        }
      } else {
        flow.if (condition=fle(seamless_map_cost, map_cost)) {
          flow.largest (var="doubled", low=2, high=2, condition=fits_seamless_map(min(M, 1), doubled))
          flow.largest (var="M_steps", low=1, high=min(M, 16320), condition=fits_seamless_map(min(M, M_steps), doubled))
          flow.let (var="M_most", value=select(M <= M_steps, max(M, 1), select(256 <= M_steps, M_steps - M_steps % 64, select(8 <= M_steps, M_steps - M_steps % 8, M_steps))))
          flow.let (var="memory_us", value=fdiv(to_real(4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16), 1500000.0))
          flow.let (var="vector_us", value=fdiv(to_real(M * (N // 32) + 2 * M + 240 * (M * N // 8192) + 2 * M * N // 128 + 150), 1800.0))
          flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * M), 100000.0))
          flow.let (var="store_us", value=fdiv(to_real(4 * M * N), 135000.0))
          flow.let (var="fewest_tiles", value=max(ceildiv(M, M_most), 1))
          flow.define (title="core_us_seamless_map", parameters=["cores_wanted", "rounds"], value=fadd(fadd(fadd(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), fmul(fmax(fmax(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), to_real(rounds - 1))))
          flow.largest (var="cores_wanted", low=1, high=48, condition=flt(40.0, memory_us) || flt(fadd(fmax(fmin(core_us_seamless_map(cores_wanted + cores_wanted // 8, ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8)), core_us_seamless_map(cores_wanted + cores_wanted // 8, max(ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8), 3))), memory_us), fmul(to_real(cores_wanted + cores_wanted // 8), 0.04)), fadd(fmax(fmin(core_us_seamless_map(cores_wanted - cores_wanted // 8 - 1, ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1)), core_us_seamless_map(cores_wanted - cores_wanted // 8 - 1, max(ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1), 3))), memory_us), fmul(to_real(cores_wanted - cores_wanted // 8 - 1), 0.04))))
          flow.largest (var="rounds", low=ceildiv(fewest_tiles, cores_wanted), high=ceildiv(fewest_tiles, cores_wanted) + 64, condition=flt(core_us_seamless_map(cores_wanted, rounds), core_us_seamless_map(cores_wanted, rounds - 1)))
          flow.let (var="M_even", value=ceildiv(M, max(align(max(ceildiv(M, M_most), cores_wanted * rounds), cores_wanted), ceildiv(M, M_most))))
          flow.let (var="M_tile", value=max(min(M_most, select(256 <= M_even, align(M_even, 64), select(8 <= M_even, align(M_even, 8), M_even))), 1))
          flow.let (var="M_tiles", value=ceildiv(M, M_tile))
          flow.let (var="cores", value=min(M_tiles, cores_wanted))
          flow.let (var="exceeds_l2", value=201326592 < 8 * M * N + 4 * M)
          flow.let (var="plane", value=align(N * align(M_tile, 8), 32))
          flow.task (title="seamless_map", variant="seamless map", cores=cores, tile=[M_tile, N], fits="fits_seamless_map", line=12) {
            flow.if (condition=exceeds_l2) {
              vec.bypass_l2 %x
            }
            flow.let (var="N_count", value=N)
            flow.for (var="item", start=core(), stop=M_tiles, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=12) {
              flow.let (var="M_start", value=M_tile * item)
              flow.let (var="M_count", value=min(M_tile, M - M_start))
              %b_2 = vec.buffer : f32 (size=4 * align(M_tile, 128), small=true, line=12)
              flow.let (var="burst_bytes", value=4 * M_count)
              vec.load %b_2, %b (at=[0, M_start], length=burst_bytes, line=12)
              %x_3 = vec.buffer : f32 (size=4 * align(plane, 128), line=12)
              flow.let (var="burst_bytes2", value=4 * M_count * N)
              vec.load %x_3, %x (at=[0, M_start * N], length=burst_bytes2, line=12)
              %y_3 = vec.buffer : f32 (size=4 * align(plane, 128), line=12)
              %b_spread = vec.buffer : f32 (size=4 * align(8 * M_tile, 128), line=12)
              flow.let (var="groups", value=ceildiv(M_count, 8))
              vec.Brcb %b_spread, %b_2 (repeats=groups, line=12)
              flow.for (var="phase", stop=min(M_count, 8), parallel=true, line=12) {
                flow.let (var="skipped", value=N * phase % 8)
                flow.for (var="strip", stop=ceildiv(N + skipped, 64), parallel=true, line=12) {
                  vec.Add %y_3, %x_3, %b_spread (at=[N * phase + 64 * strip - skipped, N * phase + 64 * strip - skipped, 8 * phase], bits=[lane_range(skipped - 64 * strip, N + skipped - 64 * strip), 0], repeats=ceildiv(M_count - phase, 8), blocks=[1, 1, 0], strides=[N, N, 8], line=12)
                }
              }
              vec.store %y, %y_3 (at=[M_start * N, 0], length=burst_bytes2, line=12)
            }
          }
        } else {
          flow.if (condition=1) {
            flow.largest (var="doubled", low=2, high=2, condition=fits_map(min(N, 64), min(M, 1), doubled))
            flow.largest (var="N_steps", low=1, high=ceildiv(min(N, 16320), 64), condition=fits_map(min(N, 64 * N_steps), min(M, 1), doubled))
            flow.let (var="N_most", value=select(N <= 64 * N_steps, max(N, 1), select(128 <= 64 * N_steps, 64 * N_steps - 64 * N_steps % 128, 64 * N_steps)))
            flow.largest (var="M_steps", low=1, high=min(M, 16320), condition=fits_map(N_most, min(M, M_steps), doubled))
            flow.let (var="M_most", value=select(M <= M_steps, max(M, 1), select(32 <= M_steps, M_steps - M_steps % 8, M_steps)))
            flow.let (var="memory_us", value=fdiv(to_real(select(tight, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M) // 15625000, 16) // 16, 4 * M * N + 4 * M + 4 * M * N * min((4 * M * N + 4 * M + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192))) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192)))), 1500000.0))
            flow.let (var="vector_us", value=fdiv(to_real(2 * M * align(N, 8) // 128), 1800.0))
            flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * M), 100000.0))
            flow.let (var="store_us", value=fdiv(to_real(4 * M * N), 135000.0))
            flow.let (var="fewest_tiles", value=max(ceildiv(M, M_most) * ceildiv(N, N_most), 1))
            flow.define (title="core_us_map", parameters=["cores_wanted", "rounds"], value=fadd(fadd(fadd(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), fmul(fmax(fmax(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), to_real(rounds - 1))))
            flow.largest (var="cores_wanted", low=1, high=48, condition=flt(40.0, memory_us) || flt(fadd(fmax(fmin(core_us_map(cores_wanted + cores_wanted // 8, ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8)), core_us_map(cores_wanted + cores_wanted // 8, max(ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8), 3))), memory_us), fmul(to_real(cores_wanted + cores_wanted // 8), 0.04)), fadd(fmax(fmin(core_us_map(cores_wanted - cores_wanted // 8 - 1, ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1)), core_us_map(cores_wanted - cores_wanted // 8 - 1, max(ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1), 3))), memory_us), fmul(to_real(cores_wanted - cores_wanted // 8 - 1), 0.04))))
            flow.largest (var="rounds", low=ceildiv(fewest_tiles, cores_wanted), high=ceildiv(fewest_tiles, cores_wanted) + 64, condition=flt(core_us_map(cores_wanted, rounds), core_us_map(cores_wanted, rounds - 1)))
            flow.let (var="N_even", value=ceildiv(N, max(ceildiv(N, N_most), align(max(M * ceildiv(N, N_most), cores_wanted * rounds), cores_wanted) // M)))
            flow.let (var="N_tile", value=max(min(N_most, align(N_even, 128)), 1))
            flow.let (var="M_even", value=ceildiv(M, max(ceildiv(M, M_most), align(max(ceildiv(M, M_most) * ceildiv(N, N_tile), cores_wanted * rounds), cores_wanted) // ceildiv(N, N_tile))))
            flow.let (var="M_tile", value=max(min(M_most, select(32 <= M_even, align(M_even, 8), M_even)), 1))
            flow.let (var="N_tiles", value=ceildiv(N, N_tile))
            flow.let (var="M_tiles", value=ceildiv(M, M_tile))
            flow.let (var="items", value=M_tiles * N_tiles)
            flow.let (var="cores", value=min(cores_wanted, items))
            flow.let (var="exceeds_l2", value=201326592 < 8 * M * N + 4 * M)
            flow.let (var="N_pitch", value=select(tight && N == N_tile, N_tile, select(248 < N_tile, select(N_tile <= 896, align(N_tile, 64), align(N_tile, 128)), align(N_tile, 8))))
            flow.let (var="dense", value=N == N_tile && N_pitch == N_tile)
            flow.let (var="strided", value=not(dense) && N_tile <= N && 4 * N <= 4294967295)
            flow.let (var="fan", value=select(N_pitch % 128 == 0, 2, 1))
            flow.let (var="by_blocks", value=N_pitch // 8 < M_tile && 8 * max(fan, N_pitch // 8) <= 255 && not(N_pitch // 8 % 8 == 0))
            flow.let (var="by_strips", value=N_pitch // 8 < 8 * M_tile * fan && max(fan, N_pitch // 8) <= 255 && N_pitch // 8 % 8 == 0)
            flow.let (var="call_step", value=select(by_blocks, 1, select(by_strips, 8 * fan, N_pitch // 8)))
            flow.let (var="call_step2", value=select(by_blocks, 0, select(by_strips, 0, fan)))
            flow.let (var="block_step", value=select(by_blocks, N_pitch // 8, fan))
            flow.let (var="block_step2", value=select(by_blocks, fan, 0))
            flow.let (var="repeat_step", value=select(by_blocks, 8 * (N_pitch // 8), select(by_strips, N_pitch // 8, 8 * fan)))
            flow.let (var="repeat_step2", value=select(by_blocks, 8 * fan, select(by_strips, fan, 0)))
            flow.task (title="map", variant="map", cores=cores, tile=[M_tile, N_tile], fits="fits_map", line=12) {
              flow.if (condition=exceeds_l2) {
                vec.bypass_l2 %x
              }
              flow.for (var="item", start=core(), stop=items, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=12) {
                flow.let (var="N_start", value=N_tile * (item % N_tiles))
                flow.let (var="N_count", value=min(N_tile, N - N_start))
                flow.let (var="M_start", value=M_tile * (item // N_tiles))
                flow.let (var="M_count", value=min(M_tile, M - M_start))
                %b_3 = vec.buffer : f32 (size=4 * align(M_tile, 128), small=true, line=12)
                flow.let (var="burst_bytes", value=4 * M_count)
                vec.load %b_3, %b (at=[0, M_start], length=burst_bytes, line=12)
                %x_4 = vec.buffer : f32 (size=4 * align(M_tile * N_pitch, 128), line=12)
                flow.let (var="burst_bytes2", value=4 * N_count * select(dense, M_count, 1))
                flow.let (var="copies", value=select(dense || strided, 1, M_count))
                flow.for (var="i", stop=copies, parallel=true, line=12) {
                  vec.load %x_4, %x (at=[N_pitch * i, M_start * N + N * i + N_start], bursts=select(strided, M_count, 1), length=burst_bytes2, memory_gap=select(strided, 4 * N - burst_bytes2, 0), chip_gap=select(strided, 4 * N_pitch // 32 - ceildiv(burst_bytes2, 32), 0), line=12)
                }
                %y_4 = vec.buffer : f32 (size=4 * align(M_tile * N_pitch, 128), line=12)
                %b_spread_1 = vec.buffer : f32 (size=4 * align(8 * M_tile * fan, 128), small=true, line=12)
                flow.let (var="groups", value=ceildiv(M_count, 8))
                flow.for (var="copy", stop=fan, parallel=true, line=12) {
                  vec.Brcb %b_spread_1, %b_3 (at=[8 * copy, 0], repeats=groups, blocks=[fan, 1], strides=[8 * fan, 1], line=12)
                }
                flow.let (var="strips", value=ceildiv(ceildiv(N_count, 8), 8 * fan))
                flow.let (var="calls", value=select(by_blocks, ceildiv(N_count, 8), select(by_strips, strips, M_count)))
                flow.let (var="call_blocks", value=select(by_blocks, min(M_tile, align(M_count, 8)), select(by_strips, 8 * M_count, select(N_pitch // 8 % 8 == 0, 8 * strips, ceildiv(N_count, 8)))))
                vec.counter (count=8 * call_blocks, line=12) {
                  flow.for (var="i", stop=fan, parallel=true, line=12) {
                    flow.for (var="i2", stop=calls, parallel=true, line=12) {
                      vec.Add %y_4, %x_4, %b_spread_1 (at=[8 * call_step * i2 + 8 * i, 8 * call_step * i2 + 8 * i, 8 * call_step2 * i2 + 8 * fan - 8 * i - 8], blocks=[block_step, block_step, block_step2], strides=[repeat_step, repeat_step, repeat_step2], line=12)
                    }
                  }
                }
                flow.for (var="i", stop=copies, parallel=true, line=12) {
                  vec.store %y, %y_4 (at=[M_start * N + N * i + N_start, N_pitch * i], bursts=select(strided, M_count, 1), length=burst_bytes2, memory_gap=select(strided, 4 * N - burst_bytes2, 0), chip_gap=select(strided, 4 * N_pitch // 32 - ceildiv(burst_bytes2, 32), 0), line=12)
                }
              }
            }
          }
        }
      }
    }
  }
}
