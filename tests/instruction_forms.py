"""One vec program that uses every instruction, in every type, mode and mask form."""

import random
from dataclasses import dataclass
from itertools import product

import numpy as np
from vec_programs import DRAIN, kernel

from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dtypes import BYTES, integer_range
from ascdsl.targets.instructions import INSTRUCTIONS, Form

SLOT = 2048  # bytes of each form's destination
_POOL = 4096  # bytes of the sources of each type
_TYPES = [dtype for dtype in BYTES if dtype != "bool"]
_COUNTED = (Form.UNARY, Form.BINARY, Form.SCALAR, Form.CAST, Form.DUPLICATE)
_COMPARES = (Form.COMPARE, Form.COMPARE_SCALAR)


@dataclass(frozen=True)
class InstructionForm:
    name: str
    to: str
    text: str


def _text(row, source, to, mode, mask_form, rng):
    """Fields that are multiplied by `one` are known only at run time."""
    form, lanes = row.form, 256 // max(BYTES[source], BYTES[to])
    named = {"dst": f"%dst_{to}", "bits": "%u8", "offsets": "%offsets"}
    operands = [f"%dst_{to}", *(named.get(role, f"%{source}") for role in form.roles[1:])]
    fields = {"at": [1024 // BYTES[source] * (role == "src1") for role in form.roles]}
    if mode:
        fields["mode"] = f'"{mode}"'
    if form.takes_scalar:
        fields["scalar"] = "2.5" if "f" in source else rng.choice(["3", "5 * one"])
    if mask_form == "count":
        fields["count"] = 3 * lanes if form in _COMPARES else 2 * lanes + 9
    else:
        blocks = [rng.choice([1, 1, 2])] + [rng.choice([0, 1, 1, 2]) for _ in operands[1:]]
        strides = [8 * blocks[0] + rng.randint(0, 1)] + [rng.choice([0, 1, 8, 9]) for _ in operands[1:]]
        if form in (Form.BLOCK_REDUCE, Form.WHOLE_REDUCE):
            strides[0] = rng.choice([1, 2])
        if form in _COMPARES:
            blocks[0], strides[0] = 1, 8
        if BYTES[source] != BYTES[to]:  # a block stride on the narrower side is not confirmed
            blocks = [1] * len(blocks)
        if form is Form.GATHER:
            blocks[0] = 1
        fields |= {
            "blocks": blocks,
            "strides": f"[{strides[0]} * one{''.join(f', {s}' for s in strides[1:])}]",
        }
        width = lanes if form in _COMPARES else rng.randint(lanes // 2, lanes)
        bits = 2**width - 1 if form in _COMPARES else rng.getrandbits(width) & ~0xFFFF00
        fields |= {"mask": {"mask": width}, "bits": {"bits": [bits % 2**64, bits >> 64]}}.get(mask_form, {})
        fields |= {} if mask_form == "counter" else {"repeats": 3}
    text = f"vec.{row.name} {', '.join(operands)} ({', '.join(f'{k}={v}' for k, v in fields.items())})"
    return f"vec.counter (count={2 * lanes + 5}) {{ {text} }}" if mask_form == "counter" else text


def _sequence(row, dtype, mode):
    """Pack's list is copied, so that its end is left out. Scatter takes the lists that the program packs."""
    if row.form is Form.SCATTER:
        return f'vec.Scatter %dst_{dtype}, %{dtype}, %places (mode="{mode}", count=300)'
    return (
        f"vec.Pack %list, %i32, %u8 (count=300 * one)\n{DRAIN}\nvec.Adds %dst_i32, %list (scalar=0, count=99)"
    )


def _squares(dtype):
    """With one repeat, which adds its strides, and with two. Bytes take each pair of half blocks."""
    halves = (0, 16) if BYTES[dtype] == 1 else (0,)
    for repeats, to, of in product((1, 2), halves, halves):
        strides = f"[{2 if BYTES[dtype] == 4 else 1} * one, 2]"
        fields = f"at=[{to}, {of + 64}], repeats={repeats}, blocks=[{5 if BYTES[dtype] == 4 else 3}, 5 * one]"
        yield f"vec.TransDataTo5HD %dst_{dtype}, %{dtype} ({fields}, strides={strides})"


def _records(row):
    """The keys are few small integers, so that many tie. MrgSort takes parts of the runs that Sort32 left."""
    if row.form is Form.SORT:
        yield "vec.Sort32 %dst_f32, %keys, %offsets (at=[64, 32, 96], repeats=5 * one)"
        return
    for lengths in ("32, 31, 32, 32", "1, 30 * one, 7, 0", "32, 5, 0, 0"):
        yield f"vec.MrgSort %dst_f32{', %runs' * 4} (at=[8, 0, 66, 192, 128], lengths=[{lengths}])"


def _forms():
    rng = random.Random(0)
    for row in INSTRUCTIONS.values():
        if row.form.makes_records:  # as integers, so that a payload's bits count
            yield from (InstructionForm(row.name, "u32", text) for text in _records(row))
            continue
        if row.form.is_sequence:
            for (dtype, _), modes in row.types.items():
                yield from (InstructionForm(row.name, dtype, _sequence(row, dtype, mode)) for mode in modes)
            continue
        if row.form is Form.TRANSPOSE:
            yield from (InstructionForm(row.name, to, text) for to, _ in row.types for text in _squares(to))
            continue
        masks = ["mask", "bits"] + ["count"] * row.form.has_count_form + ["counter"] * (row.form in _COUNTED)
        masks = masks if row.form.is_masked else [""]
        for (source, to), modes in row.types.items():
            for turn in range(max(len(modes), len(masks))):
                text = _text(row, source, to, modes[turn % len(modes)], masks[turn % len(masks)], rng)
                yield InstructionForm(row.name, to, text)


FORMS = list(_forms())


def operand_bytes():
    """The sources of each type, then Gather's offsets, then what a destination holds beforehand."""
    rng, pools = np.random.default_rng(0), []
    for dtype in _TYPES:
        count = _POOL // BYTES[dtype]
        if "f" in dtype:
            values = rng.standard_normal(count) * 10.0 ** rng.integers(-2, 3, count)
            edges = [0, -0.0, np.inf, -np.inf, np.nan, 0.5, 1.5, 2.5, -2.5, 2049, 257, 6e4, -6e4, 1e-7, 3e9]
        else:
            low, high = integer_range(dtype)
            values = rng.integers(low, high, count, endpoint=True) >> rng.integers(0, 8 * BYTES[dtype], count)
            edges = [0, 3, 5, low, high, min(high, 2049), min(high, 2**24 + 1)]
        chosen = rng.random(count) < 0.15
        values[chosen] = rng.choice(edges, chosen.sum())
        with np.errstate(over="ignore"):
            pools.append(values.astype(NUMPY_TYPES[dtype]))
    pools += [4 * rng.integers(0, _POOL // 4, _POOL // 4, np.uint32), np.full(_POOL, 0x3C, np.uint8)]
    return np.concatenate([pool.view(np.uint8) for pool in pools])


def every_form():
    size = _POOL * (len(_TYPES) + 2)
    lines = [
        f'%data = flow.tensor : u8[{size}] (title="data")',
        f'%results = flow.tensor : u8[{len(FORMS)}, {SLOT}] (title="results", role="out")',
        'flow.parameter (var="one", kind="dim")',
        'flow.task (title="forms") {',
        f"%dst = vec.buffer : u8 (size={SLOT}, address={size})",
    ]
    for index, (name, dtype) in enumerate([*zip(_TYPES, _TYPES, strict=True), ("offsets", "u32")]):
        lines += [
            f"%bytes_of_{name} = vec.buffer : u8 (size={_POOL}, address={index * _POOL})",
            f"vec.load %bytes_of_{name}, %data (at=[0, {index * _POOL}], length={_POOL})",
            f"%{name} = vec.view %bytes_of_{name} : {dtype}",
            f"%dst_{name} = vec.view %dst : {dtype}",
        ]
    lines += [
        f"%list = vec.buffer : i32 (size={SLOT}, address={size + SLOT})",
        f"%packed = vec.buffer : i32 (size={SLOT}, address={size + 2 * SLOT})",
        "%list_u32 = vec.view %list : u32",
        "%places = vec.view %packed : u32",
        DRAIN,
        "vec.ShiftRight %list_u32, %offsets (scalar=6, count=300)",  # few places, so that they repeat
        DRAIN,
        "vec.Pack %packed, %list, %u8 (count=300)",
        f"%keys = vec.buffer : f32 (size={SLOT}, address={size + 3 * SLOT})",
        f"%runs = vec.buffer : f32 (size={SLOT}, address={size + 4 * SLOT})",
        'vec.Cast %keys, %list (mode="NONE", count=300)',
        DRAIN,
        "vec.Adds %keys, %keys (scalar=-30.0, count=300)",
        DRAIN,
        "vec.Sort32 %runs, %keys, %offsets (repeats=4)",
    ]
    for index, form in enumerate(FORMS):
        fill = f"vec.load %dst, %data (at=[0, {size - _POOL}], length={SLOT})"
        store = f"vec.store %results, %dst (at=[{index * SLOT}, 0], length={SLOT})"
        lines += [fill, DRAIN, form.text, DRAIN, store, DRAIN]
    return kernel("\n".join([*lines, "}"]))
