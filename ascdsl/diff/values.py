"""Inputs for a kernel, made from a seed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator
from xdsl.ir import Operation, SSAValue

from ascdsl.api.invocation import Invocation
from ascdsl.api.variant import EXTENTS, SIZES, Variant
from ascdsl.backends.program import Numbers
from ascdsl.backends.reference import Reference
from ascdsl.backends.reference.casts import convert
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.backends.strided import UNREAD, span_of, spread
from ascdsl.dialects import flow, tensor, tile
from ascdsl.dialects.base import dtype_of, producer, walk
from ascdsl.dialects.segments import Loop
from ascdsl.dialects.strides import runs_of
from ascdsl.diff.domains import RANGES, choose_ranges
from ascdsl.diff.offsets import Source, offsets, sources_of
from ascdsl.diff.shapes import Shapes
from ascdsl.dtypes import BYTES, F32_MAX, F32_MIN_NORMAL, FLOATS, integer_range
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory

Shape = tuple[int, ...]
KINDS = ("normal", "domain", "positive", "offset", "ties", "extreme", "special")
# The smallest number, the smallest normal one, and the largest.
_LIMITS = {
    "f16": (2.0**-24, 2.0**-14, 65504.0),
    "bf16": (2.0**-133, F32_MIN_NORMAL, 2.0**128 - 2.0**120),
    "f32": (2.0**-149, F32_MIN_NORMAL, F32_MAX),
}
# Where f32 stops being exact, and where an i64 carries from one word into the other.
_INTEGER_EDGES = (2**24 + 1, -(2**24) - 1, 2**31, -(2**31) - 1, 2**32 - 1, 2**32, -(2**32))
_chosen: WeakKeyDictionary[Variant, dict[object, dict[str, str]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Case:
    """A call that these four things reproduce."""

    variant: Variant
    numbers: Numbers  # every parameter's
    values: str = "normal"  # one of KINDS
    seed: int = 0

    def call(self) -> Invocation:
        return self.call_with(ranges_for(self.variant, self.numbers) if self.values == "domain" else {})

    def call_with(self, ranges: Mapping[str, str]) -> Invocation:
        """`ranges` names one of `RANGES` for some inputs."""
        variant, random = self.variant, np.random.default_rng(self.seed)
        shapes = variant.shapes(self.numbers)
        require_memory(32 * sum(map(math.prod, shapes.values())), f"making inputs for '{variant}'")
        kernel = _Kernel(variant, self.numbers)
        inputs = {}
        with np.errstate(all="ignore"):
            for name, op in variant.tensors.items():
                if op.role != "out":
                    dtype, shape = dtype_of(op.result), shapes[name]
                    make = _floats if dtype in FLOATS else _integers
                    flat = make(self, kernel, op, shape, random)
                    if op.distinct:
                        flat = _without_repeats(flat)
                    elif ranges.get(name, "any") != "any":
                        flat = RANGES[ranges[name]](flat) if dtype in FLOATS else np.maximum(flat, 1)
                    flat = np.sort(flat) if op.result in kernel.ascending else flat
                    inputs[name] = flat.astype(NUMPY_TYPES[dtype], copy=False).reshape(shape)
                    if op.strides:  # where rows overlap, the last one's values stay
                        inputs[name] = _with_strides(inputs[name], *runs_of(op).at(self.numbers))
        return Invocation(variant, self.numbers, inputs)


def _without_repeats(numbers: Array) -> Array:
    result, (_, first) = np.full_like(numbers, -1), np.unique(numbers, return_index=True)
    result[first] = numbers[first]
    return result


def _with_strides(values: Array, counts: list[int], strides: list[int]) -> Array:
    require_memory(span_of(counts, strides) * values.itemsize, "making a strided input")
    array = spread(counts, strides, values.dtype, UNREAD)
    array[...] = values.reshape(counts)
    return array


def ranges_for(variant: Variant, numbers: Numbers) -> dict[str, str]:
    """Chosen on a small shape of its own, so that it is quick, and the same for every shape."""
    if variant.level != "tensor":
        return {}
    scalars = tuple((name, n) for name, n in numbers.items() if variant.parameters[name].kind not in SIZES)
    known = _chosen.setdefault(variant, {})
    if scalars not in known:
        try:
            probe = Shapes(variant, dict(scalars), 0).awkward()[0]
        except AscError:  # only the user's extents meet the requirements
            probe = dict(numbers)
        kernel = _Kernel(variant, probe)
        indices = {*kernel.rows, *kernel.offsets}
        inputs = [op for op in variant.tensors.values() if op.role != "out" and op.result not in indices]
        names = [op.title for op in inputs if dtype_of(op.result) != "bool"]
        known[scalars] = choose_ranges(names, Case(variant, probe).call_with)
    return known[scalars]


class _Kernel:
    """What a kernel's inputs should hold to reach all of its behaviour."""

    def __init__(self, variant: Variant, numbers: Numbers) -> None:
        self.extents = [int(n) for name, n in numbers.items() if variant.parameters[name].kind in EXTENTS]
        self.constants = [n for name, n in numbers.items() if variant.parameters[name].kind not in SIZES]
        self.patterns: list[int] = []
        self.rows: dict[SSAValue, int] = {}  # for each index tensor, how many rows it chooses among
        self.distinct: set[SSAValue] = set()
        self.ascending: set[SSAValue] = set()  # the tables that are searched
        self.offsets: dict[SSAValue, Source] = {}
        self.multiplied: dict[SSAValue, int] = {}  # for what feeds a product, the shorter side of its result
        host = Reference(variant.ir, numbers, {})
        if variant.level == "tensor":
            self._study_maths(variant.ir, host)
        else:
            self._study_lowered(variant, numbers)

    def _study_maths(self, kernel: flow.Kernel, host: Reference) -> None:
        for op in walk(kernel.body):
            if isinstance(op, flow.Counted):
                host.numbers[op.var] = 0
            elif isinstance(op, flow.Let):
                host.numbers[op.var] = host.number(op.value)
            elif isinstance(op, Loop):
                self.offsets |= sources_of(op, rows := host.number(op.limit))
                host.numbers |= {op.var: 0, op.start: 0, op.length: rows // max(host.number(op.count), 1)}
            elif isinstance(op, tensor.Constant):
                self.constants.append(host.number(op.value))
            elif isinstance(op, tensor.Matmul):
                side = min(host.shape(op.result)[-2:])
                self.multiplied |= {x: min(side, self.multiplied.get(x, side)) for x in _inputs_of(op)}
            elif isinstance(op, tensor.Search):
                table = op.table
                while isinstance(source := producer(table), tensor.Read | tensor.Cast | tensor.View):
                    table = source.input
                self.ascending.add(table)
            elif isinstance(op, tensor.AdjustSoftmaxRes):
                self.patterns.append(host.number(op.from_bits) % 2**32)
            elif isinstance(op, tensor.Take | tensor.Scatter | tensor.TakeAlong | tensor.ScatterAlong):
                index = op.operands[1]
                while len((source := producer(index)).operands) == 1 and not source.regions:
                    index = producer(index).operands[0]
                self.rows[index] = host.shape(op.operands[0])[getattr(op, "axis", 0)]

    def _study_lowered(self, variant: Variant, numbers: Numbers) -> None:
        """Which index serves which table is no longer plain, so every index is fit for a row store."""
        shapes = variant.shapes(numbers)
        updated = [
            shapes[name][0] for name, op in variant.tensors.items() if op.role == "inout" and shapes[name]
        ]
        for op in walk(variant.ir.body) if updated else ():
            if isinstance(op, flow.Read) or (isinstance(op, tile.Access) and op.rows is not None):
                self.rows[op.operands[-1]] = min(updated)
                self.distinct.add(op.operands[-1])


def _inputs_of(op: Operation) -> set[SSAValue]:
    """The tensors from which it is computed."""
    seen, waiting = set[SSAValue](), list(op.operands)
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += value.owner.operands if isinstance(value.owner, Operation) else ()
    return {value for value in seen if flow.role_of(value)}


def _normal(count: int, random: Generator) -> Array:
    return random.standard_normal(count, np.float32) * 2


def _extreme(count: int, random: Generator, dtype: str) -> Array:
    least, normal, most = _LIMITS[dtype]
    sizes = np.exp(random.uniform(math.log(least), math.log(most), count))
    edges = random.choice([least, normal, most, most / 2, 88.5, 104, 20, 1e-4, 0], count)
    return np.copysign(np.where(random.random(count) < 0.2, edges, sizes), _normal(count, random))


# What happens to a row of "special" values. Other rows stay plain, so that sums and maxima still tell.
_DAMAGE: list[tuple[Callable[[int], slice], float | None]] = [
    (lambda n: slice(n // 2), -math.inf),
    (lambda n: slice(-1, None), math.nan),
    (lambda n: slice(n // 3, n // 3 + 1), math.inf),
    (lambda n: slice(n), -math.inf),
    (lambda n: slice(0), None),
    (lambda n: slice(n), 0),
    (lambda n: slice(1, n, 3), math.nan),
    (lambda n: slice(0), None),
    (lambda n: slice(n // 2, n), -math.inf),
    (lambda n: slice(0, n, 2), math.inf),
    (lambda n: slice(n), 3),
]


def _special(shape: Shape, turn: int, random: Generator) -> Array:
    x = _normal(math.prod(shape), random)
    if len(shape) < 2 or not x.size:
        return _sprinkled(x, np.array([math.nan, math.inf, -math.inf, 0, -0.0], np.float32), 0.1, random)
    rows = x.reshape(-1, shape[-1])
    for kind, (columns, value) in enumerate(_DAMAGE):
        rows[(kind - turn) % len(_DAMAGE) :: len(_DAMAGE), columns(shape[-1])] = value
    return x


def _sprinkled(x: Array, values: Array, share: float, random: Generator) -> Array:
    chosen = random.random(x.size) < share
    x[chosen] = values[random.integers(len(values), size=chosen.sum())]
    return x


def _floats(case: Case, kernel: _Kernel, op: flow.Tensor, shape: Shape, random: Generator) -> Array:
    dtype, count = dtype_of(op.result), math.prod(shape)
    match case.values:
        case "positive":
            return np.exp(_normal(count, random) / 2)
        case "offset":
            return _normal(count, random) + 1000
        case "extreme":
            return _extreme(count, random, dtype)
        case "special" if op.result in kernel.multiplied:  # each spoils a whole row or column of the result
            share = (0.3 + kernel.multiplied[op.result] / 10) / max(count, 1)
            return _sprinkled(
                _normal(count, random), np.array([math.nan, math.inf, -math.inf]), share, random
            )
        case "special":
            return _special(shape, case.seed, random)
        case "ties":
            halves = (random.integers(-6, 7, count) / 2).astype(NUMPY_TYPES[dtype])
            patterns = np.array(kernel.patterns, np.uint32).astype(f"u{BYTES[dtype]}").view(halves.dtype)
            landmarks = np.concatenate([convert(np.array([0, *kernel.constants], float), dtype), patterns])
            return _sprinkled(halves, landmarks, 0.3, random)
    return _normal(count, random)


def _integers(case: Case, kernel: _Kernel, op: flow.Tensor, shape: Shape, random: Generator) -> Array:
    kind, dtype, count = case.values, dtype_of(op.result), math.prod(shape)
    if dtype == "bool":
        return random.random(count, np.float32) < (
            0.01 if kind == "special" else 0.99 if kind == "ties" else 0.5
        )
    low, high = integer_range(dtype)
    if op.result in kernel.offsets:
        return offsets(kernel.offsets[op.result], kind, count, dtype, random)
    if op.result in kernel.rows:
        rows = kernel.rows[op.result]
        if op.result in kernel.distinct or op.distinct:
            x = random.choice(max(rows, count), count, replace=False)
            x[x > high] = low or high
        else:
            x = random.integers(max(min(rows, 3) if kind == "ties" else rows, 1), size=count)
            x = _sprinkled(x, x[: 1 + count // 8].copy(), 0.25, random)  # some repeat, however many the rows
        outside = np.array([-1, -1, rows, rows + 1, low, high, 2**32])
        return _sprinkled(x, outside[(outside >= low) & (outside <= high)], 0.15, random)
    if kind == "extreme" or (BYTES[dtype] == 1 and kind != "ties"):
        edges = np.array([0, 0, 0, 1, -1, low, high, low + 1, high - 1, *_INTEGER_EDGES]).clip(low, high)
        x = random.integers(low, high, count, endpoint=True)
        if BYTES[dtype] >= 4:  # half are of any length, as divisors and shifts should be
            x >>= random.integers(-8 * BYTES[dtype], 8 * BYTES[dtype], count).clip(0)
        return _sprinkled(x, edges, 0.3, random)
    # They may be labels or counts, so they are mostly below one extent or another.
    limits = np.array([4] if kind == "ties" else [4, 300, *filter(None, kernel.extents)])
    x = random.integers(0, limits[random.integers(len(limits), size=count)])
    whole = [int(n) for n in kernel.constants if abs(n) < 2**31]
    landmarks = np.array([1] if kind == "positive" else [0, -1, -3, -200, *whole])
    return _sprinkled(x, landmarks, 0.2, random).clip(low, high)
