// xDSL's own passes work on every level, because the ops declare their effects.
// RUN: ascdsl opt %s -p cse | filecheck %s --check-prefix CSE
// RUN: ascdsl opt %s -p dce | filecheck %s --check-prefix DCE

// Source lines do not keep equal ops apart, and fields do.
// CSE-LABEL: title="maths"
// CSE:      %a = tensor.exp %v : f32[N] (line=2)
// CSE-NEXT: %most = tensor.reduce %a
// CSE-NEXT: %least = tensor.reduce %a
// CSE:      tensor.write
// DCE-LABEL: title="maths"
// DCE:      %spread = tensor.sub
// DCE-NEXT: tensor.write
flow.kernel (title="maths") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  flow.parameter (var="N")
  %v = tensor.read %x : f32[N]
  %a = tensor.exp %v : f32[N] (line=2)
  %b = tensor.exp %v : f32[N] (line=3)
  %most = tensor.reduce %a : f32[1] (function="max", axes=[0])
  %least = tensor.reduce %b : f32[1] (function="min", axes=[0])
  %spread = tensor.sub %most, %least : f32[1]
  %unused = tensor.log %spread : f32[1]
  %also_unused = tensor.mul %unused, %unused : f32[1]
  tensor.write %x, %spread
}

// In a nest, loads are pure, so two are one even across a store. Iterators stay, used or not.
// CSE-LABEL: title="nests"
// CSE:      %a = nest.load
// CSE-NEXT: %top = nest.reduce %a
// CSE-NEXT: nest.store %x, %top
// CSE-NEXT: %sum = nest.map %a, %top
// DCE-LABEL: title="nests"
// DCE:      nest.iterator (var="spare"
// DCE:      nest.store %x, %top
// DCE:      %sum = nest.map
// DCE-NEXT: nest.store %y, %sum
flow.kernel (title="nests") {
  %x = flow.tensor : f32[N] (title="x", role="inout")
  %y = flow.tensor : f32[N] (title="y", role="out")
  flow.parameter (var="N")
  nest.generic {
    nest.iterator (var="n", extent=N)
    nest.iterator (var="spare", extent=N)
    %a = nest.load %x : f32[n] (at=n)
    %top = nest.reduce %a : f32 (function="max")
    nest.store %x, %top (at=n)
    %b = nest.load %x : f32[n] (at=n)
    %same = nest.reduce %b : f32 (function="max")
    %sum = nest.map %b, %same : f32[n] (function="add")
    %unused = nest.load %x : f32[spare] (at=spare)
    %also_unused = nest.reduce %unused : f32 (function="min")
    nest.store %y, %sum (at=n)
  }
}

// Two loads are one, unless a store lies between them.
// CSE-LABEL: title="tiles"
// CSE:      %a = tile.load
// CSE-NEXT: %sum = tile.map %a, %a
// CSE-NEXT: tile.store
// CSE-NEXT: %again = tile.load
// DCE-LABEL: title="tiles"
// DCE-NOT:  %unused
// DCE:      tile.store %y, %again
flow.kernel (title="tiles") {
  %x = flow.tensor : f32[64] (title="x", role="inout")
  %y = flow.tensor : f32[64] (title="y", role="out")
  flow.task (title="t") {
    tile.axis (var="n", size=64, whole=true)
    flow.let (var="n", value=64)
    %a = tile.load %x : f32[n] (strides=[1])
    %b = tile.load %x : f32[n] (strides=[1])
    %sum = tile.map %a, %b : f32[n] (function="add")
    tile.store %x, %sum (strides=[1])
    %again = tile.load %x : f32[n] (strides=[1])
    %unused = tile.load %y : f32[n] (strides=[1])
    tile.store %y, %again (strides=[1])
  }
}

// Two views are one. Two buffers are not, and nor are two instructions.
// CSE-LABEL: title="instructions"
// CSE:      %b = vec.buffer
// CSE-NEXT: %bits = vec.view
// CSE-NEXT: vec.Add %a, %a, %b
// CSE-NEXT: vec.Add %a, %a, %b
// CSE-NEXT: vec.Add %bits, %bits, %bits
// DCE-LABEL: title="instructions"
// DCE-NOT:  %unused
// DCE:      vec.Add %a, %a, %b
// DCE-NEXT: vec.Add %a, %a, %b
flow.kernel (title="instructions") {
  flow.task (title="t") {
    %a = vec.buffer : f32 (size=256)
    %b = vec.buffer : f32 (size=256)
    %unused = vec.buffer : f32 (size=256)
    %bits = vec.view %a : i32
    %same = vec.view %a : i32
    vec.Add %a, %a, %b (count=64)
    vec.Add %a, %a, %b (count=64)
    vec.Add %bits, %bits, %same (count=64)
  }
}
