builtin.module {
  flow.kernel (title="scale", file="kernels.asc", line=7) {
    flow.source (text="kernel scale(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) {", line=7)
    flow.source (text="    y = x * w", line=8)
    %x = flow.tensor : f32[M, N] (title="x", line=7)
    %w = flow.tensor : f32[N] (title="w", line=7)
    %y = flow.tensor : f32[M, N] (title="y", role="out", line=7)
    flow.parameter (var="M", line=7)
    flow.parameter (var="N", fixed=100, line=7)
    flow.if (condition=0 < M * N) {
      flow.define (title="estimate_us", parameters=["cycles", "loaded", "stored", "traffic", "shares"], value=fadd(fmax(fmul(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), fdiv(to_real(ceildiv(shares, min(shares, max(min(to_int(fsqrt(fdiv(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), 0.04))), 48), 1)))), to_real(shares))), fdiv(to_real(traffic), 1500000.0)), fmul(to_real(min(shares, max(min(to_int(fsqrt(fdiv(fmax(fmax(fdiv(to_real(cycles), 1800.0), fdiv(to_real(loaded), 100000.0)), fdiv(to_real(stored), 135000.0)), 0.04))), 48), 1))), 0.04)))
      flow.let (var="seamless_map_us", value=estimate_us(24 * (M * N // 8192) + 6 * M * N // 128 + 500 * min(M, 48) + 60, 4 * M * N + 4 * N, 4 * M * N, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16, max(M, 1)))
      flow.define (title="fits_seamless_map", parameters=["M_tile", "doubled"], value=M_tile * N <= 16320 && N <= 16320)
      flow.let (var="seamless_map_cost", value=select(not(N % 32 == 0) && N < 256 && fits_seamless_map(min(M, 1), 2), seamless_map_us, inf))
      flow.let (var="rows_us", value=estimate_us(24 * (M * N // 8192) + 2 * M * align(N, 8) // 128 + 30, 4 * M * N + 4 * N, 4 * M * N, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M)) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M), max(M, 1)))
      flow.let (var="rows_tight_us", value=estimate_us(24 * (M * N // 8192) + select(N <= 248, 2 * M * align(N, 8) // 128 + 30, 15 * M + 2 * M * align(N, 8) // 128 + 30), 4 * M * N + 4 * N, 4 * M * N, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16, max(M, 1)))
      flow.let (var="tight", value=N % 8 == 0 && (N <= 248 || flt(rows_tight_us, rows_us)))
      flow.define (title="fits_rows", parameters=["M_tile", "doubled"], value=M_tile * N <= 16320 && N <= 16320)
      flow.let (var="rows_cost", value=select(fits_rows(min(M, 1), 2), select(tight, rows_tight_us, rows_us), inf))
      flow.let (var="map_us", value=estimate_us(24 * (M * N // 8192) + 2 * M * align(N, 8) // 128 + 30, 4 * M * N + 4 * N, 4 * M * N, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192))) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192)), max(M * ceildiv(N, 128), 1)))
      flow.let (var="map_tight_us", value=estimate_us(24 * (M * N // 8192) + select(N <= 248, 2 * M * align(N, 8) // 128 + 30, 15 * M + 2 * M * align(N, 8) // 128 + 30), 4 * M * N + 4 * N, 4 * M * N, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16, max(M * ceildiv(N, 128), 1)))
      flow.let (var="tight2", value=N % 8 == 0 && N <= 1024 && (N <= 248 || flt(map_tight_us, map_us)))
      flow.define (title="fits_map", parameters=["N_tile", "M_tile", "doubled"], value=M_tile * N_tile <= 16320 && N_tile <= 16320)
      flow.let (var="map_cost", value=select(fits_map(min(N, 64), min(M, 1), 2), select(tight2, map_tight_us, map_us), inf))
      flow.let (var="best_us", value=fmin(rows_cost, map_cost))
      flow.let (var="best_us2", value=fmin(seamless_map_cost, best_us))
      flow.require (condition=flt(best_us2, inf), message="too many tensors are live at once to fit on chip")
      flow.if (condition=fle(seamless_map_cost, best_us)) {
        flow.largest (var="doubled", low=2, high=2, condition=fits_seamless_map(min(M, 1), doubled))
        flow.largest (var="M_steps", low=1, high=min(M, 16320), condition=fits_seamless_map(min(M, M_steps), doubled))
        flow.let (var="M_most", value=select(M <= M_steps, max(M, 1), select(256 <= M_steps, M_steps - M_steps % 64, select(8 <= M_steps, M_steps - M_steps % 8, M_steps))))
        flow.let (var="memory_us", value=fdiv(to_real(4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16), 1500000.0))
        flow.let (var="vector_us", value=fdiv(to_real(6 * M * N // 128 + 60), 1800.0))
        flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * N), 100000.0))
        flow.let (var="store_us", value=fdiv(to_real(4 * M * N), 135000.0))
        flow.let (var="fewest_tiles", value=max(ceildiv(M, M_most), 1))
        flow.define (title="core_us_seamless_map", parameters=["cores_wanted", "rounds"], value=fadd(fadd(fadd(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), fmul(fmax(fmax(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), to_real(rounds - 1))))
        flow.largest (var="cores_wanted", low=1, high=48, condition=flt(40.0, memory_us) || flt(fadd(fmax(fmin(core_us_seamless_map(cores_wanted + cores_wanted // 8, ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8)), core_us_seamless_map(cores_wanted + cores_wanted // 8, max(ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8), 3))), memory_us), fmul(to_real(cores_wanted + cores_wanted // 8), 0.04)), fadd(fmax(fmin(core_us_seamless_map(cores_wanted - cores_wanted // 8 - 1, ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1)), core_us_seamless_map(cores_wanted - cores_wanted // 8 - 1, max(ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1), 3))), memory_us), fmul(to_real(cores_wanted - cores_wanted // 8 - 1), 0.04))))
        flow.largest (var="rounds", low=ceildiv(fewest_tiles, cores_wanted), high=ceildiv(fewest_tiles, cores_wanted) + 64, condition=flt(core_us_seamless_map(cores_wanted, rounds), core_us_seamless_map(cores_wanted, rounds - 1)))
        flow.let (var="M_even", value=ceildiv(M, max(align(max(ceildiv(M, M_most), cores_wanted * rounds), cores_wanted), ceildiv(M, M_most))))
        flow.let (var="M_tile", value=max(min(M_most, select(256 <= M_even, align(M_even, 64), select(8 <= M_even, align(M_even, 8), M_even))), 1))
        flow.let (var="M_tiles", value=ceildiv(M, M_tile))
        flow.let (var="cores", value=min(M_tiles, cores_wanted))
        flow.task (title="seamless_map", variant="seamless map", cores=cores, tile=[M_tile, N], fits="fits_seamless_map", line=8) {
          tile.axis (var="M_count", size=M_tile, seamless=true)
          tile.axis (var="N_count", size=N, whole=true)
          flow.let (var="N_count", value=N)
          %w_1 = tile.load %w : f32[N_count] (strides=[1], line=8)
          flow.for (var="item", start=core(), stop=M_tiles, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=8) {
            flow.let (var="M_start", value=M_tile * item)
            flow.let (var="M_count", value=min(M_tile, M - M_start), line=8)
            %x_1 = tile.load %x : f32[M_count, N_count] (offset=M_start * N, strides=[N, 1], once=true, line=8)
            %y_1 = tile.map %x_1, %w_1 : f32[M_count, N_count] (function="mul", line=8)
            tile.store %y, %y_1 (offset=M_start * N, strides=[N, 1], line=8)
          }
        }
      } else {
        flow.if (condition=fle(rows_cost, map_cost)) {
          flow.largest (var="doubled", low=2, high=2, condition=fits_rows(min(M, 1), doubled))
          flow.largest (var="M_steps", low=1, high=min(M, 16320), condition=fits_rows(min(M, M_steps), doubled))
          flow.let (var="M_most", value=select(M <= M_steps, max(M, 1), select(32 <= M_steps, M_steps - M_steps % 8, M_steps)))
          flow.let (var="memory_us", value=fdiv(to_real(select(tight, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M)) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M))), 1500000.0))
          flow.let (var="vector_us", value=fdiv(to_real(2 * M * align(N, 8) // 128 + 30), 1800.0))
          flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * N), 100000.0))
          flow.let (var="store_us", value=fdiv(to_real(4 * M * N), 135000.0))
          flow.let (var="fewest_tiles", value=max(ceildiv(M, M_most), 1))
          flow.define (title="core_us_rows", parameters=["cores_wanted", "rounds"], value=fadd(fadd(fadd(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), fmul(fmax(fmax(fadd(fdiv(vector_us, to_real(cores_wanted * rounds)), 0.013), fadd(fdiv(load_us, to_real(cores_wanted * rounds)), 0.15)), fadd(fdiv(store_us, to_real(cores_wanted * rounds)), 0.08)), to_real(rounds - 1))))
          flow.largest (var="cores_wanted", low=1, high=48, condition=flt(40.0, memory_us) || flt(fadd(fmax(fmin(core_us_rows(cores_wanted + cores_wanted // 8, ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8)), core_us_rows(cores_wanted + cores_wanted // 8, max(ceildiv(fewest_tiles, cores_wanted + cores_wanted // 8), 3))), memory_us), fmul(to_real(cores_wanted + cores_wanted // 8), 0.04)), fadd(fmax(fmin(core_us_rows(cores_wanted - cores_wanted // 8 - 1, ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1)), core_us_rows(cores_wanted - cores_wanted // 8 - 1, max(ceildiv(fewest_tiles, cores_wanted - cores_wanted // 8 - 1), 3))), memory_us), fmul(to_real(cores_wanted - cores_wanted // 8 - 1), 0.04))))
          flow.largest (var="rounds", low=ceildiv(fewest_tiles, cores_wanted), high=ceildiv(fewest_tiles, cores_wanted) + 64, condition=flt(core_us_rows(cores_wanted, rounds), core_us_rows(cores_wanted, rounds - 1)))
          flow.let (var="M_even", value=ceildiv(M, max(align(max(ceildiv(M, M_most), cores_wanted * rounds), cores_wanted), ceildiv(M, M_most))))
          flow.let (var="M_tile", value=max(min(M_most, select(32 <= M_even, align(M_even, 8), M_even)), 1))
          flow.let (var="M_tiles", value=ceildiv(M, M_tile))
          flow.let (var="cores", value=min(M_tiles, cores_wanted))
          flow.task (title="rows", variant="rows", cores=cores, tile=[M_tile, N], fits="fits_rows", line=8) {
            tile.axis (var="M_count", size=M_tile)
            tile.axis (var="N_count", size=N, whole=true, tight=tight)
            flow.let (var="N_count", value=N)
            %w_2 = tile.load %w : f32[N_count] (strides=[1], line=8)
            flow.for (var="item", start=core(), stop=M_tiles, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=8) {
              flow.let (var="M_start", value=M_tile * item)
              flow.let (var="M_count", value=min(M_tile, M - M_start), line=8)
              %x_2 = tile.load %x : f32[M_count, N_count] (offset=M_start * N, strides=[N, 1], once=true, line=8)
              %y_2 = tile.map %x_2, %w_2 : f32[M_count, N_count] (function="mul", line=8)
              tile.store %y, %y_2 (offset=M_start * N, strides=[N, 1], line=8)
            }
          }
        } else {
          flow.if (condition=1) {
            flow.largest (var="doubled", low=2, high=2, condition=fits_map(min(N, 64), min(M, 1), doubled))
            flow.largest (var="N_steps", low=1, high=ceildiv(min(N, 16320), 64), condition=fits_map(min(N, 64 * N_steps), min(M, 1), doubled))
            flow.let (var="N_most", value=select(N <= 64 * N_steps, max(N, 1), select(128 <= 64 * N_steps, 64 * N_steps - 64 * N_steps % 128, 64 * N_steps)))
            flow.largest (var="M_steps", low=1, high=min(M, 16320), condition=fits_map(N_most, min(M, M_steps), doubled))
            flow.let (var="M_most", value=select(M <= M_steps, max(M, 1), select(32 <= M_steps, M_steps - M_steps % 8, M_steps)))
            flow.let (var="memory_us", value=fdiv(to_real(select(tight2, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N) // 15625000, 16) // 16, 4 * M * N + 4 * N + 4 * M * N * min((4 * M * N + 4 * N + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192))) // 15625000, 16) // 16 + 1024 * select(4 * N % 512 == 0 || N <= 8192 && N % 64 == 0, 0, M * ceildiv(N, 8192)))), 1500000.0))
            flow.let (var="vector_us", value=fdiv(to_real(2 * M * align(N, 8) // 128 + 30), 1800.0))
            flow.let (var="load_us", value=fdiv(to_real(4 * M * N + 4 * N), 100000.0))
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
            flow.task (title="map", variant="map", cores=cores, tile=[M_tile, N_tile], fits="fits_map", line=8) {
              tile.axis (var="M_count", size=M_tile)
              tile.axis (var="N_count", size=N_tile, tight=tight2 && N == N_tile)
              flow.for (var="item", start=core(), stop=items, step=cores, slot=item // cores % 2, slots=2, load_slots=2, line=8) {
                flow.let (var="N_start", value=N_tile * (item % N_tiles))
                flow.let (var="N_count", value=min(N_tile, N - N_start))
                flow.let (var="M_start", value=M_tile * (item // N_tiles))
                flow.let (var="M_count", value=min(M_tile, M - M_start))
                %x_3 = tile.load %x : f32[M_count, N_count] (offset=M_start * N + N_start, strides=[N, 1], once=true, line=8)
                %w_3 = tile.load %w : f32[N_count] (offset=N_start, strides=[1], line=8)
                %y_3 = tile.map %x_3, %w_3 : f32[M_count, N_count] (function="mul", line=8)
                tile.store %y, %y_3 (offset=M_start * N + N_start, strides=[N, 1], line=8)
              }
            }
          }
        }
      }
    }
  }
}
