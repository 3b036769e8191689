"""Each message of the verifiers of `flow` and `tensor`, with its place. `HERE` marks the op at fault."""

import re

import numpy as np
import pytest
from xdsl.passes import ModulePass

import ascdsl
from ascdsl import AscError

HERE = "HERE "
FRAME = """flow.kernel (title="k") {{
  %x = flow.tensor : f32[8, 16] (title="x")
  %c = flow.tensor : f32[8, 16] (title="c", role="inout")
  %n = flow.tensor : i32[8] (title="n")
  %m = flow.tensor : u8[8, 2] (title="m")
  flow.parameter (var="N", kind="dim")
  flow.parameter (var="s", kind="f32", default=1.0)
  {}
}}"""
READS = """%v = tensor.read %x : f32[8, 16]
  %i = tensor.read %n : i32[8]
  %b = tensor.read %m : u8[8, 2]
  %one = tensor.constant : f32 (value=1.0)
  %yes = tensor.constant : bool (value=1)
  %row = tensor.cast %i : f32[8]
  %column = tensor.reshape %row : f32[8, 1]
  """
WHOLE = "f32[8, 16]"


def in_task(ops):
    return f'flow.task (title="t") {{\n{ops}\n}}'


# fmt: off
EVERY_OP = [
    ('flow.let (var="a")', "needs the field 'value'"),
    ("flow.let (var=3, value=1)", "the field 'var' has the wrong type"),
    (f'flow.let (var="a", value=N * {2**64})', "a number in 'value' does not fit in 64 bits"),
    ('%t = flow.tensor : f32["8"] (title="t")', "a shape must be a list of extents"),
    ('%t = flow.tensor : f32[-1] (title="t")', "an extent is negative"),
    ('%t = flow.tensor : f32[-N - 1] (title="t")', "an extent is negative"),
    (f'%t = flow.tensor : f32[{2**64}] (title="t")', "an extent does not fit in 64 bits"),
    (f'%t = flow.tensor : f32{[1] * 33} (title="t")', "a shape has more than 32 axes"),
    ('%t = flow.tensor : f32[s] (title="t")', "an extent must be an integer"),
    ('%t = flow.tensor : f32[0.5] (title="t", role="workspace")', "an extent must be an integer"),
    (f'flow.if (condition=N) {{\n{HERE}flow.kernel (title="k") {{}}\n}}',
     "a part stands only in a kernel's body, a flow.repeat or a flow.attempt"),
    (f'flow.kernel (title="k") {{\n{HERE}%t = flow.tensor : f32[8, 16] (title="x", role="inout")\n}}',
     "a part declares only the tensors around it, with their titles and types"),
    ('flow.kernel (title="k") {}\n' + HERE + in_task(""), "must be in one of the kernel's parts"),
    ("flow.attempt {}", "its first region holds one flow.kernel"),
    ('%t = flow.tensor : f32[8] (title="t", distinct=true)', "only an input of i32 or i64 can be distinct"),
    ("%t = tensor.reload %c : f32[8, 16]", "no store may come between it and a loop"),
    ("%t = tensor.reload %x : f32[8, 16]", "needs a flow.tensor that may be written"),
    (HERE + 'tensor.loop (var="t", trips=N) {\nflow.let (var="a", value=t)\n}', "cannot hold a flow.let"),
    ('flow.for (var="i", stop=4) {}', "cannot stand in a kernel's host code"),
    (f'flow.if (condition=N) {{\n{HERE}flow.source (text="")\n}}',
     "cannot stand in a branch of the host code"),
    (in_task(f'{HERE}flow.require (condition=1, message="")'), "cannot stand in a task"),
    ("flow.if (condition=N) with %a : f32 {}", "its region takes no arguments"),
    ('flow.let (var="a b", value=1)', "a name must be an identifier"),
    ('flow.let (var="N", value=1)', "'N' is already defined"),
    ('flow.define (title="min", value=1)', "'min' is already defined"),
    ('flow.let (var="a", value=Q)', "'Q' is not defined here"),
    ('flow.require (condition=s, message="")', "'condition' must be an integer"),
    ('flow.let (var="a", value=s + 1)', "'+' and '*' take integers; reals have fadd and fmul"),
    ('flow.let (var="a", value=cube(N))', "no function 'cube' takes these arguments"),
    ('flow.let (var="a", value=log2ceil(N, N))', "no function 'log2ceil' takes these arguments"),
    ('flow.let (var="a", value=core())', "core() has a value only inside a task"),
    ('flow.let (var="a", value=log2ceil(s))', "'log2ceil' takes integers"),
]
FLOW = [
    (f'{HERE}flow.kernel (title="k", soc="310") {{}}', "unknown chip '310'"),
    (f'{HERE}flow.kernel (title="k", cores=49) {{}}', "910b2 has 48 cores"),
    (HERE + FRAME.format('flow.parameter (var="x")'), "two parameters have the same name"),
    (HERE + FRAME.format(READS + in_task("vec.barrier")), "mixes tensor and vec ops"),
    (HERE + FRAME.format(READS + in_task("")), "has tasks, and ops from above them"),
    (READS + f'{HERE}%y = flow.tensor : f32 (title="y", role="out")', "is never written"),
    ('flow.parameter (var="a", kind="f64")', "unknown kind 'f64'"),
    ('flow.parameter (var="a", default=N)', "a default is a number"),
    ('flow.parameter (var="a", fixed=-1)', "an extent is negative"),
    ('%t = flow.tensor : f32 (title="t", role="scratch")', "unknown role 'scratch'"),
    (f'flow.if (condition=N) {{\n{HERE}%t = flow.tensor : f32 (title="t")\n}}',
     "a parameter cannot stand in a branch"),
    ('%t = flow.tensor : f32[16, 16] (title="t", matrix=[16, 16])', "an nz tensor has at least four axes"),
    ('%t = flow.tensor : f32[N] (title="t", pack=1)', "the pack is not one of its axes"),
    ('%t = flow.tensor : f32[N] (title="t", written=[N, 1])', "'written' must have the same rank"),
    ('flow.define (title="f", parameters=["a", "a"], value=a)', "two parameters have the same name"),
    (in_task(f'{HERE}flow.read %x (var="a", at=0)'), "needs a flow.tensor of integers"),
    (in_task(f'%b = vec.buffer : f32 (size=32)\n{HERE}flow.read %b (var="a", at=0)'),
     "reads only i32 on chip"),
    (in_task(f"{HERE}flow.yield\nvec.barrier"),
     "'flow.yield' must be the last operation in its parent block"),
    (in_task(f"{HERE}flow.yield"), "the op around it has no results"),
    (in_task(f"{HERE}%r = flow.if : f32 (condition=N) {{}}"),
     "each branch must yield values of the results' types"),
    (in_task(f'{HERE}flow.for (var="i", stop=4, step=0) {{}}'), "the step must not be 0"),
    (in_task(f'{HERE}flow.for (var="i", stop=4, slots=3) {{}}'), "a buffer has one slot or two"),
    (in_task(f'{HERE}flow.for (var="i", stop=4, slots=core()) {{}}'),
     "the host must know how many slots a buffer has"),
    (in_task(f'{HERE}%r = flow.for : f32 (var="i", stop=4) {{}}'),
     "its operands, arguments, yielded values and results must have the same types"),
]
TENSOR = [
    (f"%r = tensor.exp %x : {WHOLE}", "takes a tensor.read"),
    (f"%r = tensor.read %v : {WHOLE}", "needs a flow.tensor that the caller fills"),
    (f'%t = flow.tensor : u32 (title="t")\n{HERE}%r = tensor.read %t : u32',
     "only vec IR has this element type"),
    ("%r = tensor.read %x : f32[16, 8]", "the result must have the tensor's type"),
    ("tensor.write %x, %v", "needs a flow.tensor that is out or inout"),
    ("tensor.write %c, %x", "takes a tensor.read"),
    ("tensor.write %c, %i", "the element types differ"),
    ("tensor.write %c, %row", "the value does not broadcast to the tensor"),
    ("tensor.scatter %c, %row, %v", "an index is i32 or i64"),
    (f'%t = flow.tensor : f32 (title="t", role="inout")\n{HERE}tensor.scatter %t, %i, %one',
     "the target needs an axis"),
    ("%r = tensor.constant : f16 (value=1.0)", "is one f32, i32 or bool"),
    ("%r = tensor.constant : i32 (value=1.5)", "a real is given where the element type is an integer"),
    ("%r = tensor.iota : i32[2, 2]", "is i32, with one axis"),
    (f"%r = tensor.exp %v, %v : {WHOLE}", "wrong number of operands (2)"),
    ("%r = tensor.add %row, %i : f32[8]", "illegal element types ['f32', 'i32']"),
    (f"%r = tensor.add %v, %row : {WHOLE}", "the operands do not broadcast to the result"),
    ("%r = tensor.bitcast %v : f16[8, 16]", "cannot make f16 of f32"),
    ("%r = tensor.sub_relu_cast %v, %v : i8[8, 16]", "cannot make i8 of f32 and f32"),
    ("%r = tensor.cast %v : f16[128]", "keeps the shape"),
    ('%r = tensor.reduce %v : f32[8, 1] (function="median", axes=[1])', "unknown reduction 'median'"),
    ('%r = tensor.reduce %i : i32[1] (function="mean", axes=[0])', "mean cannot make i32 of i32"),
    ('%r = tensor.reduce %v : f32[1, 1] (function="sum", axes=[1, 0])',
     "the axes must be some of the operand's, in ascending order"),
    ('%r = tensor.reduce %v : f32[8] (function="sum", axes=[1])',
     "the result must keep the reduced axes, with extent 1"),
    ("%r = tensor.reshape %v : i32[128]", "a view keeps the element type"),
    ("%r = tensor.broadcast %row : f32[N]", "only a literal 1 stretches"),
    ("%r = tensor.reshape %v : f32[100]", "the sizes differ"),
    ("%r = tensor.slice %v : f32[8] (starts=[0], steps=[1])",
     "needs a start, a step and an extent for each axis"),
    ("%r = tensor.slice %row : f32[4] (starts=[7], steps=[0])", "a step cannot be 0"),
    ("%r = tensor.slice %v : f32[8, 10] (starts=[0, 8], steps=[1, 1])",
     "reaches past the end of its operand"),
    ("%r = tensor.slice %row : f32[5] (starts=[0], steps=[2])", "reaches past the end of its operand"),
    ("%r = tensor.slice %row : f32[N] (starts=[-1], steps=[1])", "reaches past the end of its operand"),
    ("%r = tensor.transpose %v : f32[16, 8] (order=[true, 0])", "the field 'order' has the wrong type"),
    ("%r = tensor.concat %v, %v : f32[8, 32] (axis=true)", "the field 'axis' has the wrong type"),
    ("%r = tensor.transpose %v : f32[8, 8] (order=[0, 0])", "the order must name each axis once"),
    ("%r = tensor.transpose %v : f32[5, 7] (order=[1, 0])",
     "the result's shape does not follow from the operands'"),
    ("%r = tensor.concat %row, %row : f32[16] (axis=1)", "needs parts, and an axis of the result"),
    ("%r = tensor.concat : f32[0] (axis=0)", "needs parts, and an axis of the result"),
    ("%r = tensor.concat %v, %row : f32[8, 17] (axis=1)", "the parts must have the result's rank"),
    ("%r = tensor.concat %v, %column : f32[16, 16] (axis=0)", "the parts differ on another axis"),
    ("%r = tensor.concat %row, %i : f32[16] (axis=0)", "the element types differ"),
    ("%r = tensor.concat %row, %row : f32[15] (axis=0)", "the sizes differ"),
    (f"%r = tensor.take %v, %row : {WHOLE} (fill=0.0)", "an index is i32 or i64"),
    ("%r = tensor.take %one, %i : f32[8] (fill=0.0)", "the table needs an axis"),
    ("%r = tensor.unpack_bits %v : bool[8]", "takes rows of u8 or i32"),
    ("%r = tensor.unpack_bits %b : u8[8, 16]", "the result must be of bool"),
    ("%r = tensor.unpack_bits %b : bool[8, 17]", "the rows do not have that many bits"),
    ("%r = tensor.softmax %i : i32[8] (axes=[0])", "takes f32 with an axis"),
    (f"%r, %f = tensor.adjust_softmax_res %v, %row : {WHOLE}, bool (from_bits=0, to=0.0)",
     "takes one float maximum for each row"),
    (f"%r, %f = tensor.adjust_softmax_res %v, %column : {WHOLE}, i32 (from_bits=0, to=0.0)",
     "its second result is one bool"),
    (f"%r = tensor.layer_norm %v : {WHOLE} (gamma=true, eps=0.1)", "wrong number of operands"),
    (f"%r = tensor.layer_norm %v, %yes : {WHOLE} (gamma=true, eps=0.1)", "takes f32"),
    (f"%r = tensor.layer_norm %v, %row : {WHOLE} (gamma=true, eps=0.1)", "gamma and beta must broadcast"),
    (f"%r, %q = tensor.normalize %v, %row, %column : {WHOLE}, f32[8] (eps=0.1)", "has one statistic a row"),
    (f"%r = tensor.rms_norm %v, %one : {WHOLE} (beta=true, eps=0.1)", "has no beta"),
    (f"%r = tensor.dropout %v, %one : {WHOLE} (keep_prob=0.5)", "takes f32 and a bool mask"),
    (f"%k = tensor.cast %i : bool[8]\n{HERE}%r = tensor.dropout %v, %k : {WHOLE} (keep_prob=0.5)",
     "the mask must broadcast"),
]
# fmt: on


def marked(ops):
    return ops if HERE in ops else HERE + ops


CASES = [
    *(
        (ops if ops.startswith(HERE + "flow.kernel") else FRAME.format(marked(ops)), m)
        for ops, m in EVERY_OP + FLOW
    ),
    *((FRAME.format(READS + marked(ops)), message) for ops, message in TENSOR),
]


def place_of_mark(text):
    before = text[: text.index(HERE)]
    return before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1


@pytest.mark.parametrize(("text", "message"), CASES, ids=[message for _, message in CASES])
def test_illegal_ir_is_refused_at_its_place(text, message):
    name = re.search(r"\b(flow|tensor)\.\w+", text.partition(HERE)[2])[0]
    with pytest.raises(AscError) as caught:
        ascdsl.loads(text.replace(HERE, ""), file="k.mlir")
    error = caught.value
    assert error.message == f"illegal IR: {name}: {message}"
    assert (error.place.file, error.place.line, error.place.column) == ("k.mlir", *place_of_mark(text))


def test_the_frame_itself_is_legal():
    assert "__global__" in ascdsl.loads(FRAME.format(READS + "tensor.write %c, %v"))["k"].source()


def test_a_use_before_its_definition_is_refused():
    """The parser refuses it in text, so only a pass can make one."""

    class Swap(ModulePass):
        name, before = "swap", "decompose"

        def apply(self, ctx, module):
            exp = next(op for op in module.walk() if op.name == "tensor.exp")
            exp.parent.insert_op_before(exp.parent.detach_op(exp), exp.input.owner)

    kernel = ascdsl.loads("kernel k(x: f32[N]) -> (y: f32[N]) {\ny = exp(x)\n}", plugins=[Swap])["k"]
    with pytest.raises(
        AscError, match=r":2:1: illegal IR: tensor\.exp: an operand is used before it is defined"
    ):
        kernel.source()


@pytest.mark.parametrize("backend", ["reference", "tiles", "numpy"])
@pytest.mark.parametrize(
    ("ops", "legal", "message"),
    [
        (
            "%r = tensor.slice %v : f32[8, 1] (starts=[0, N], steps=[1, 1])",
            15,
            "reaches past the end of its operand",
        ),
        (
            "%k = tensor.unpack_bits %b : bool[8, N]\n%f = tensor.cast %k : f32[8, N]\n"
            '%r = tensor.reduce %f : f32[8, 1] (function="sum", axes=[1])',
            16,
            "the rows do not have that many bits",
        ),
        (
            "%k = tensor.broadcast %one : f32[9 - N]\n"
            '%r = tensor.reduce %k : f32[1] (function="sum", axes=[0])',
            9,
            "an extent is negative",
        ),
    ],
    ids=["slice", "bits", "extent"],
)
def test_what_only_a_call_can_show_is_refused_then(backend, ops, legal, message):
    kernel = ascdsl.loads(FRAME.format(f"{READS}{ops}\ntensor.write %c, %r"), backend)["k"]
    x, c = np.ones((8, 16), np.float32), np.full((8, 16), np.nan, np.float32)
    arrays = {"x": x, "c": c, "n": np.zeros(8, np.int32), "m": np.zeros((8, 2), np.uint8)}
    kernel(**arrays, N=legal)
    assert not np.isnan(c).any()
    with pytest.raises(AscError, match=rf"{message} \(N = {legal + 1}\)"):
        kernel(**arrays, N=legal + 1)
