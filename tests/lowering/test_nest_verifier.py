"""Each message of the verifier of `nest`, with its line. The op at fault is the last, or is marked `HERE`."""

import pytest

import ascdsl
from ascdsl import AscError

HERE = "HERE "
FRAME = """flow.kernel (title="k") {{
%x = flow.tensor : f32[8, 16] (title="x")
%c = flow.tensor : f32[8, 16] (title="c", role="inout")
%y = flow.tensor : f32[8, 16] (title="y", role="out")
%i = flow.tensor : i32[8] (title="i")
%b = flow.tensor : u8[16] (title="b")
{}
}}"""
VALUES = """%v = nest.load %x : f32[m, n] (at=16 * m + n)
%row = nest.load %x : f32[m] (at=m)
%one = nest.constant : f32 (value=1.0)"""


def marked(ops):
    *earlier, last = ops.split("\n")
    return ops if HERE in ops else "\n".join([*earlier, HERE + last])


def generic(ops="", fields="", m="parallel", n="parallel"):
    iterators = f"""nest.iterator (var="m", extent=8, kind="{m}")
nest.iterator (var="n", extent=16, kind="{n}")
nest.iterator (var="w", extent=2, kind="whole")"""
    return f"nest.generic {f'({fields})' if fields else ''} {{\n{iterators}\n{VALUES}\n{ops}\n}}"


def inside(ops, fields="", **kinds):
    return generic(marked(ops), fields, **kinds)


def fused(ops, **kinds):
    return inside(ops, "fused=true", **kinds)


FOLD = """%f = nest.fold %v : f32[m] (var="p", init=[0.0]) piece with %a : f32[m, n] {
%s = nest.reduce %a : f32[m] (function="sum")
flow.yield %s
} combine with %all : f32[m, p] {
%t = nest.reduce %all : f32[m] (function="sum")
flow.yield %t
} finish with %u : f32[m] {
flow.yield %u
}"""
CARRY = """%r = nest.carry %one : f32[m, n] (along="n") with %a : f32[m, n] {
%s = nest.map %a, %v : f32[m, n] (function="add")
flow.yield %s
}"""


def changed(text, *edits):
    """With each old text replaced by the new one after it. Unless that has the mark, the first line does."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text if HERE in text else HERE + text


def fold(*edits):
    return generic(changed(FOLD, *edits))


def carry(*edits):
    return generic(changed(CARRY, *edits), n="sequential")


def in_carry(ops):
    return carry("flow.yield %s", f"{marked(ops)}\nflow.yield %s")


INDEXED = "index_at=m, rows=8, row_stride=16"
PAIRS = "%two = nest.load %x : f32[m, w] (at=2 * m + w)\n"
CUBE_SUMS = """nest.iterator (var="k", extent=3, kind="reducing")
%cube = nest.load %x : f32[k, m, n] (at=k + m + n)
%a = nest.reduce %cube : f32[m] (function="sum")
"""
DIRECTLY = "must stand directly in a nest.generic"

# fmt: off
CASES = [
    # Nests, choices and iterators
    (HERE + generic(fields='arrangement="tiled"'),
     "the arrangement is one of padded, contiguous, transposed, square"),
    (
        HERE + generic(fields='crossing="over"'),
        "the crossing is one of resident, streamed, split, sorted, cube",
    ),
    (HERE + generic(fields='on_chip=["q"]'), "'on_chip' lists iterators"),
    (HERE + generic(fields='on_chip=["m"], held=["n"]'), "names an iterator that is not on chip"),
    (HERE + "nest.generic with %a : f32 {}", "its region takes no arguments"),
    (f"flow.if (condition=1) {{\n{HERE}{generic()}\n}}", "only a variant stands in a branch"),
    (HERE + generic(fields='fused=true, variant="v", on_chip=["m"]'), "a variant is fused, and all on chip"),
    (HERE + "nest.choice {}", "holds one or more nest.generic"),
    (HERE + 'nest.choice {\nnest.generic (fused=true, variant="v") {}\nflow.let (var="a", value=1)\n}',
     "holds one or more nest.generic"),
    (inside('nest.iterator (var="k", extent=2, kind="fast")'),
     "the kind is one of parallel, reducing, inner, scanning, sequential, whole"),
    (inside('nest.iterator (var="k", extent=0, kind="whole")'), "needs a fixed extent to be whole"),
    (inside('nest.iterator (var="k", extent=m)'), "an extent cannot depend on an iterator"),
    (in_carry('nest.iterator (var="k", extent=2)'), DIRECTLY),
    (HERE + "%a = nest.constant : f32 (value=1.0)", "cannot stand in a kernel's host code"),
    (inside("%a = nest.load %x : f32[n, m] (at=16 * m + n)"),
     "a shape must list iterators, in alphabetical order"),
    # The kinds of a fused nest's iterators
    (fused('%a = nest.scan %v : f32[m, n] (function="sum", along="n")'),
     "crosses a parallel or sequential iterator"),
    (fused('nest.store %c, %v (at=16 * m + n, combine="sum")'),
     "a fused nest has no store that combines"),
    (fused("nest.store %y, %row (at=m)"), "must run along every parallel iterator"),
    (fused('%a = nest.reduce %v : f32[m] (function="sum")'), "crosses a parallel or sequential iterator"),
    (fused('%a = nest.reduce %v : f32[m] (function="sum")', m="reducing", n="reducing"),
     "must cross all of a row, or only whole iterators"),
    (fused(CUBE_SUMS + "nest.store %y, %v (at=16 * m + n)", n="reducing"),
     "crosses only some of the iterators that another op does"),
    # Loads and stores
    (inside("%a = nest.load %y : f32[m] (at=m)"), "needs a flow.tensor that holds something"),
    (inside("%a = nest.load %x : f16[m] (at=m)"), "the element types differ"),
    (inside("%a = nest.load %x : f32[m, n] (at=m * n)"), "is not affine in [mn]"),
    (inside("%a = nest.load %x : f32[m] (at=m // 2)"), "is not affine in m"),
    (inside("%a = nest.load %x : f32[m] (at=n)"), "must have its address's iterators"),
    (inside("%a = nest.load %x : f32[m] (at=m, masks=[[m, n]])"), "only addresses may use iterators"),
    (inside("%a = nest.load %x, %i : f32[m] (index_at=m)"), "an index tensor and 'rows' go together"),
    (inside(f"%a = nest.load %x, %c : f32[m] ({INDEXED})"),
     "an index is an input or a workspace tensor of integers"),
    (inside('%a = nest.load %b : bool[n] (at=n, bits="big")'), "the bits come 'lsb' or 'msb' first"),
    (inside('%a = nest.load %b : bool[n] (at=n, masks=[[n, 8]], bits="lsb")'),
     "bits are read with no index or mask"),
    (inside("%a = nest.load %c : f32[m] (at=m, fresh=true)"),
     "a fresh load needs one nest.map that is stored to the same place"),
    (in_carry("%e = nest.load %x : f32[m] (at=m)"), "must stand in a nest.generic or a nest.loop"),
    (inside("nest.store %x, %row (at=m)"), "needs a flow.tensor that may be written"),
    (inside("nest.store %y, %x (at=m)"), "stores a value of the nest"),
    (inside("nest.store %y, %v (at=m)"), "several elements would go to one address"),
    (inside('nest.store %y, %v (at=m, combine="sum")'),
     "combines by sum, prod, max or min, in an inout of f32 or i32"),
    (inside('nest.store %c, %one, %i (index_at=w, rows=8, row_stride=16, combine="sum")'),
     "an update's indices come in turn, so they cannot be whole"),
    (in_carry("nest.store %y, %s (at=16 * m + n)"), "must stand in a nest.generic or a nest.loop"),
    (inside('nest.loop (var="t", trips=3) {}'), "its nest must be fused"),
    (fused('nest.loop (var="t", trips=3) {}', n="reducing"), "needs parallel or whole iterators"),
    # Values
    (inside('%a = nest.map %x : f32[m] (function="exp")'), "its operands must be values of the nest"),
    (inside("%a = nest.constant : f16 (value=1.0)"), "is one f32, i32 or bool"),
    (inside("%a = nest.constant : i32 (value=m)"), "cannot use an iterator"),
    (inside("%a = nest.iota : i32[m, n] (at=m + n)"), "is i32, along one iterator"),
    (inside('%a = nest.map %row : f32[m] (function="cube")'), r"no primitive 'cube' makes f32 of \['f32'\]"),
    (inside('%a = nest.map %v, %row : f32[m] (function="add")'), "must have its operands' axes"),
    (inside('%a = nest.reduce %v : f32[m] (function="sum_error")'),
     "the function is one of sum, prod, max, min"),
    (inside('%a = nest.reduce %row : f32[m] (function="sum")'), "reduces no axis"),
    (inside(PAIRS + "%a = nest.part %two : f32[m] (index=2)"), "has no such position"),
    (inside("%a = nest.part %v : f32[m] (index=0)"), "'n' must be whole"),
    (inside("%a = nest.part %v : f32 (index=0)"), "the shapes must differ by one axis"),
    (inside("%a = nest.join %row, %one : f32[m, w]"), "needs parts of one type"),
    (inside("%a = nest.join %row : f32[m, w]"), "needs a part a position"),
    (inside('%a = nest.reindex %v : i32[m, w] (along="n", at=w)'), "takes f32 or i32"),
    (inside('%a = nest.reindex %row : f32[m, w] (along="n", at=w)'),
     "must read along an iterator of its operand"),
    (inside(PAIRS + '%a = nest.reindex %two : f32[m, n] (along="w", at=n)'),
     "a whole iterator is read with nest.part"),
    (inside('%a = nest.reindex %v : f32[m, n] (along="n", at=15 - n)'),
     "needs another iterator for its result"),
    (inside('%a = nest.reindex %v : f32[m] (along="n", at=m)'), "must stay within each row"),
    # Folds
    (inside("%a = nest.count : f32"), "must be in a piece"),
    (fold("flow.yield %s", f"{HERE}%k = nest.count : i32\nflow.yield %s"), "is one f32"),
    (fold("nest.fold %v", "nest.fold %row"), "'piece' takes the operand"),
    (fold("[0.0]", "[0.0, 0.0]"), "the states differ in length"),
    (fold("flow.yield %t", "flow.yield %all"), "the states differ in type"),
    (fold("%v : f32[m]", "%v : i32[m]"), "'finish' gives the results"),
    (fold("%v : f32[m]", "%v : f32", "flow.yield %u", "flow.yield %one"), "has one state for each row"),
    (fold("%v", "%row", "f32[m, n]", "f32[m]", 'reduce %a : f32[m] (function="sum")',
          'map %a : f32[m] (function="exp")'), "reduces no iterator"),
    (fold("f32[m, p]", "f32[m, n]"), "'combine' takes the states along 'p'"),
    (fold("flow.yield %s", f"{HERE}%k = nest.iota : i32[n] (at=n)\nflow.yield %s"),
     "cannot stand in a nest.fold"),
    (fold("flow.yield %s", f'{HERE}%k = nest.reduce %a : f32[n] (function="sum")\nflow.yield %s'),
     "reduces the wrong iterators"),
    (fold("flow.yield %u", f"{HERE}flow.yield %row"),
     "in a nest.fold, an operand must come from the same region"),
    (in_carry(HERE + FOLD.replace("%a ", "%e ").replace("%s", "%z")), DIRECTLY),
    # Scans and carries
    (inside('%a = nest.scan %v : f32[m, n] (function="mean", along="n")'),
     "the function is sum, prod, max or min"),
    (inside('%a = nest.scan %v : i32[m, n] (function="sum", along="n")'), "keeps f32 or i32"),
    (inside('%a = nest.scan %row : f32[m] (function="sum", along="n")'),
     "must run along an iterator of its operand"),
    (inside('%a = nest.scan %v, %row : f32[m, n] (function="sum", along="n")'),
     "only a stage of a split variant has a start, with one number for each row"),
    (generic(HERE + CARRY), "'n' must be sequential"),
    (carry("flow.yield %s", "flow.yield %one"),
     "its arguments, yielded values and results must have the same types"),
    (carry("carry %one", "carry %one, %one"), "needs an operand for each result"),
    (carry("carry %one", "carry %v"), "an operand is a result without its iterator"),
    (carry("%r = nest.carry %one", f"%k = nest.constant : i32 (value=0)\n{HERE}%r = nest.carry %k"),
     "carries f32 or i32"),
    (in_carry(HERE + CARRY.replace("%r", "%q").replace("%a", "%e").replace("%s", "%z")), DIRECTLY),
    (in_carry('%e = nest.reindex %v : f32[m, w] (along="n", at=w)'), "cannot stand in a nest.carry"),
    (in_carry('%e = nest.reduce %v : f32[n] (function="sum")'),
     "in a nest.carry, reduces only whole iterators"),
]
# fmt: on


@pytest.mark.parametrize(("ops", "message"), CASES, ids=[message for _, message in CASES])
def test_illegal_ir_is_refused_at_its_line(ops, message):
    text = FRAME.format(ops)
    with pytest.raises(AscError, match=rf"illegal IR: [\w.]+: {message}(\n|$)") as caught:
        ascdsl.loads(text.replace(HERE, ""), file="k.mlir")
    assert caught.value.place.line == 1 + text.partition(HERE)[0].count("\n")


@pytest.mark.parametrize("ops", [generic(FOLD), generic(CARRY, n="sequential")], ids=["fold", "carry"])
def test_what_the_cases_change_is_legal(ops):
    assert list(ascdsl.loads(FRAME.format(ops), file="k.mlir")) == ["k"]
