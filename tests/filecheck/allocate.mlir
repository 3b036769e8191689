// RUN: ascdsl opt %s -p allocate | filecheck %s

flow.kernel (title="product") {
  %x = flow.tensor : f16[4096] (title="x")
  %y = flow.tensor : f16[4096] (title="y", role="out")
  flow.task (title="map") {
    flow.for (var="i", stop=4, slot=i % 2, slots=2, load_slots=2) {
      %in = vec.buffer : f16 (size=2048)
      vec.load %in, %x (at=[0, 1024 * i], length=2048)
      %a = vec.buffer : f32 (size=4096)
      vec.Cast %a, %in (mode="NONE", count=1024)
      %b = vec.buffer : f32 (size=4096)
      vec.Exp %b, %a (count=1024)
      %c = vec.buffer : f32 (size=4096)
      vec.Mul %c, %a, %b (count=1024)
      %out = vec.buffer : f16 (size=2048)
      vec.Cast %out, %c (mode="RINT", count=1024)
      vec.store %y, %out (at=[1024 * i, 0], length=2048)
    }
  }
}
// CHECK-LABEL: title="product"
// CHECK: flow.task (title="map", footprint=16896)
// CHECK: flow.let (var="slot", value=i % 2)
// CHECK: %in = vec.buffer : f16 (size=2048, address=2048 * slot,

// The two factors start 256 bytes apart, modulo 512, and the product overwrites one of them.
// CHECK: %a = vec.buffer : f32 (size=4096, address=8448,
// CHECK: %b = vec.buffer : f32 (size=4096, address=12800,
// CHECK: %c = vec.buffer : f32 (size=4096, address=8448,
// CHECK: %out = vec.buffer : f16 (size=2048, address=2048 * slot + 4096,

// The tiling function learns the footprint, spelt out in its own parameters.
// CHECK-LABEL: title="tiling"
// CHECK: flow.define (title="fits", parameters=["n"], value=n <= 9000 && a_bytes <= 188416) where {
// CHECK-NEXT: flow.let (var="a_bytes", value=align(8 * n, 512))
// CHECK: flow.let (var="a_bytes", value=align(bytes, 512))
flow.kernel (title="tiling") {
  flow.define (title="fits", parameters=["n"], value=n <= 9000)
  flow.largest (var="n", low=1, high=100000, condition=fits(n))
  flow.let (var="bytes", value=8 * n)
  flow.task (title="t", fits="fits") {
    %a = vec.buffer : f32 (size=bytes)
    vec.Duplicate %a (scalar=0.0, count=n)
  }
}

// With no such function, a call that would overflow the chip is refused.
// CHECK-LABEL: title="no_tiling"
// CHECK: flow.require (condition=a_bytes <= 188416, message="the buffers of 't' do not fit on chip")
flow.kernel (title="no_tiling") {
  flow.parameter (var="N")
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=4 * N)
    vec.Duplicate %a (scalar=0.0, count=N)
  }
}

// What only the setup needs shares its bytes with what the loop computes. What the loop reads is kept.
// CHECK-LABEL: title="setup"
// CHECK:      footprint=3072
// CHECK:      %narrow = vec.buffer : f16 (size=512, address=1024,
// CHECK:      %weights = vec.buffer : f32 (size=1024, address=0,
// CHECK:      vec.barrier
// CHECK-NEXT: flow.for
// CHECK-NEXT:   %a = vec.buffer : f32 (size=2048, address=1024,
flow.kernel (title="setup") {
  %w = flow.tensor : f16[256] (title="w")
  flow.task (title="t") {
    %narrow = vec.buffer : f16 (size=512)
    vec.load %narrow, %w (length=512)
    %weights = vec.buffer : f32 (size=1024)
    vec.Cast %weights, %narrow (mode="NONE", count=256)
    flow.for (var="i", stop=4) {
      %a = vec.buffer : f32 (size=2048)
      vec.Exp %a, %weights (count=256)
    }
  }
}

// Each loop has its own slot, which is kept below the number of slots. Loads may have fewer slots than stores.
// A temporary borrows the store's buffer until that is written.
// CHECK-LABEL: title="nested"
// CHECK:      flow.let (var="slot", value=i % 2)
// CHECK-NEXT: %row = vec.buffer : f32 (size=512, address=512 * slot, partition=0, slot=slot
// CHECK:      %in = vec.buffer : f32 (size=512, address=1024, partition=1)
// CHECK:      flow.let (var="slot2", value=(i + j) % 2)
// CHECK-NEXT: %e = vec.buffer : f32 (size=512, address=512 * slot2 + 1536, partition=2, slot=slot2)
// CHECK:      %out = vec.buffer : f32 (size=512, address=512 * slot2 + 1536, partition=2, slot=slot2)
flow.kernel (title="nested") {
  %x = flow.tensor : f32[128] (title="x", role="inout")
  flow.task (title="t") {
    flow.for (var="i", stop=4, slot=i, slots=2, load_slots=2) {
      %row = vec.buffer : f32 (size=512, small=true)
      vec.load %row, %x (length=512)
      flow.for (var="j", stop=4, slot=(i + j) % 2, slots=2) {
        %in = vec.buffer : f32 (size=512)
        vec.load %in, %x (length=512)
        %e = vec.buffer : f32 (size=512)
        vec.Exp %e, %row (count=128)
        vec.Abs %in, %in (count=128)
        %out = vec.buffer : f32 (size=512)
        vec.Ln %out, %e (count=128)
        vec.store %x, %out (length=512)
      }
    }
  }
}

// Fixed sizes come first, so that their addresses are numbers. Shared bytes take the name that their buffers share.
// CHECK-LABEL: title="names"
// CHECK:      flow.let (var="partial_at", value=
// CHECK:      %one = vec.buffer : f32 (size=512, address=0,
// CHECK:      %max_partial = vec.buffer : f32 (size=partial_bytes, address=partial_at
// CHECK:      %sum_partial = vec.buffer : f32 (size=partial_bytes, address=partial_at
flow.kernel (title="names") {
  flow.parameter (var="N")
  flow.task (title="t") {
    %row = vec.buffer : f32 (size=32 * N)
    vec.Duplicate %row (scalar=0.0, count=N)
    %one = vec.buffer : f32 (size=512)
    vec.Duplicate %one (scalar=1.0, mask=64)
    %max_partial = vec.buffer : f32 (size=4 * N)
    vec.BlockReduceMax %max_partial, %row (mask=64)
    %sum_partial = vec.buffer : f32 (size=4 * N)
    vec.BlockReduceSum %sum_partial, %row (mask=64)
    vec.Add %row, %row, %one (mask=64)
  }
}
