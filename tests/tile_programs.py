"""Random legal tile IR, with none of the compiler's own habits, and inputs on which every backend is exact.

All numbers are small integers, so neither the order of a sum nor a fused instruction changes a result.
"""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np

from ascdsl import backends
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text
from ascdsl.passes.pipeline import lower

TYPES = ("f32", "f32", "f32", "i32", "i32", "f16", "bf16", "i16", "i8", "u8", "i64", "bool")
SIZES = (1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 64, 70, 100, 128, 136, 257, 300, 1030)
BOUND = 100  # of what is loaded, and of what a loop carries
CORES = 2


@dataclass(frozen=True)
class Axis:
    name: str
    size: int
    written: str  # its size in the text: a number, or the name of an extent
    whole: bool


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    axes: tuple[Axis, ...]
    bound: float = BOUND

    @property
    def type(self):
        return self.dtype + (f"[{', '.join(axis.name for axis in self.axes)}]" if self.axes else "")


@dataclass
class Memory:
    """A tensor that is written. Each core, and each trip of the loops around its block, has its own share."""

    name: str
    dtype: str
    share: int
    start: str
    loops: int
    recurrent: bool  # loops further in may store to it too


@dataclass
class Block:
    values: list[Value] = field(default_factory=list)
    axes: list[Axis] = field(default_factory=list)  # those whose counts are bound
    memories: list[Memory] = field(default_factory=list)
    trips: list[tuple[str, int]] = field(default_factory=list)  # of each loop: a number, and how many it has
    depth: int = 0

    def inner(self, *trips):
        return Block([*self.values], [*self.axes], [*self.memories], [*self.trips, *trips], self.depth + 1)


def reach(axes, strides):
    """The lowest and the highest offset in a full tile."""
    ends = [(axis.size - 1) * stride for axis, stride in zip(axes, strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)


class Program:
    def __init__(self, seed):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.head, self.lines, self.arrays, self.numbers, self.count = [], [], {}, {}, 0
        self.used = set()
        self.axes, block = self.declare_axes(), Block()
        self.bind_counts(block, 0.6)
        self.statements(block, self.random.randint(4, 16))
        task = f'flow.task (title="t", cores={CORES}) {{'
        self.text = "\n".join(['flow.kernel (title="k") {', *self.head, task, *self.lines, "}", "}"])

    def results(self, backend):
        (kernel,) = flow.kernels(from_text(self.text))
        arrays = {name: array.copy() for name, array in self.arrays.items()}
        backends.prepare(backend, kernel if backend == "tiles" else lower(kernel))(self.numbers, arrays)
        return arrays

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def chance(self, probability):
        return self.random.random() < probability

    def number(self, value, always=False):
        """As it is, or as an extent that is known only at run time."""
        if value < 0 or not (always or self.chance(0.3)):
            return str(value)
        self.numbers[name := self.name("N")] = value
        self.head.append(f'flow.parameter (var="{name}"{f", fixed={value}" * self.chance(0.2)})')
        return name

    def declare_axes(self):
        sizes = [2**20]
        while math.prod(-(-n // 8) * 8 if k == len(sizes) - 1 else n for k, n in enumerate(sizes)) > 1100:
            sizes = self.random.choices(SIZES, k=self.random.choice((0, 1, 2, 2, 2, 3, 3, 3, 4)))
        axes = [Axis(self.name("a"), size, self.number(size), self.chance(0.55)) for size in sizes]
        for axis in axes:
            flags = {
                "whole": axis.whole,
                "lanes": self.chance(0.3),
                "contiguous": axis is not axes[-1]
                and axes[-1].whole
                and max(sizes) < 256
                and self.chance(0.5),
                "long": axis is axes[-1] and self.chance(0.2),
            }
            fields = "".join(f", {key}=true" for key, on in flags.items() if on)
            aligned = self.random.choice(("0", "0", "1"))
            self.lines.append(
                f'tile.axis (var="{axis.name}", size={axis.written}, aligned={aligned}{fields})'
            )
        return axes

    def varying(self, block):
        """A small number that depends on the core and on the trips."""
        terms = [f"{self.random.randint(1, 5)} * {trip}" for trip, _ in block.trips if self.chance(0.7)]
        return " + ".join([*terms, self.random.choice(("core()", "0", "3"))])

    def bind_counts(self, block, probability):
        for axis in self.axes:
            if axis not in block.axes and (axis.whole or self.chance(probability)):
                fewer = f"{self.random.choice((0, 1, 3, 7, 37))} * ({self.varying(block)}) % {axis.written}"
                count = axis.written if axis.whole else f"{axis.written} - {fewer}"
                self.lines.append(f'flow.let (var="{axis.name}", value={count})')
                block.axes.append(axis)

    def statements(self, block, count):
        steps = {
            self.load: 4, self.reload: 2, self.store: 3, self.arithmetic: 7, self.convert: 2, self.choose: 2,
            self.broadcast: 1.5, self.iota: 1, self.reduce: 4, self.part: 3, self.join: 3, self.reindex: 3,
            self.read: 0.4, self.loop: 1.5 * (block.depth < 4), self.branch: 1 * (block.depth < 4),
        }  # fmt: skip
        known = len(block.values)
        for step in self.random.choices(list(steps), list(steps.values()), k=count):
            step(block)
        unused = [value for value in block.values[known:] if value.name not in self.used]
        for value in self.random.sample(unused, min(len(unused), 5 - block.depth)):
            self.store(block, value)

    # Values.

    def emit(self, block, op, operands, dtype, axes, fields="", bound=BOUND):
        value = Value(self.name("%v"), dtype, tuple(a for a in self.axes if a in axes), bound)
        listed = ", ".join(getattr(operand, "name", operand) for operand in operands)
        self.used.update(listed.split(", "))
        self.lines.append(f"{value.name} = tile.{op} {listed} : {value.type} {fields and f'({fields})'}")
        block.values.append(value)
        return value

    def map(self, block, function, *operands, dtype=None, axes=(), bound=None):
        axes = {*axes, *(axis for operand in operands for axis in operand.axes)}
        bound = max(operand.bound for operand in operands) if bound is None else bound
        return self.emit(
            block, "map", operands, dtype or operands[-1].dtype, axes, f'function="{function}"', bound
        )

    def constant(self, block, dtype, number=None):
        if number is None:
            number = self.random.choice(
                (self.number(self.random.randint(-4, 9)), f"({self.varying(block)}) % 5")
            )
        text = {"f32": f"to_real({number})", "i32": number, "bool": f"({number}) % 2"}[dtype]
        return self.emit(block, "constant", [], dtype, (), f"value={text}", 9)

    def some_axes(self, block):
        return [axis for axis in self.axes if axis in block.axes and self.chance(0.7)]

    def cast(self, block, value, dtype):
        if value.dtype == "i64" and dtype not in ("i64", "i32", "i16", "i8", "u8"):
            value = self.map(block, "cast", value, dtype="i8", bound=128)
        if value.dtype == dtype:
            return value
        if dtype in ("f16", "bf16"):
            value = self.small(block, value)
        return self.map(block, "cast", value, dtype=dtype, bound=max(value.bound, 1))

    def pick(self, block, dtype=None, accept=lambda value: True):
        """A recent value, for the most part."""
        candidates = [value for value in block.values if accept(value)]
        if not candidates:
            return (
                None
                if accept(Value("", "f32", ())) is False
                else self.cast(block, self.load(block), dtype or "f32")
            )
        value = self.random.choice(candidates[-4:] if self.chance(0.6) else candidates)
        return self.cast(block, value, dtype or value.dtype)

    def small(self, block, value):
        if value.bound <= BOUND:
            return value
        return self.cast(block, replace(self.map(block, "cast", value, dtype="i8"), bound=BOUND), value.dtype)

    def operand(self, block, dtype):
        value = self.constant(block, dtype) if self.chance(0.25) else self.pick(block, dtype)
        return self.small(block, value) if value.bound > 2000 else value

    def arithmetic(self, block):
        dtype = self.random.choice(("f32", "f32", "i32"))
        a, b = self.operand(block, dtype), self.operand(block, dtype)
        kind = self.random.choice(("add", "sub", "mul", "maximum", "minimum", "relu", "axpy", "special"))
        if kind == "axpy":
            a = self.map(block, "relu", a) if self.chance(0.5) else a
            b = self.map(block, "mul", b, self.constant(block, dtype), bound=9 * b.bound)
            block.values.remove(b)
            self.map(block, "add", *self.random.sample((a, b), 2), bound=a.bound + b.bound)
        elif kind == "relu":
            self.map(block, "relu", a)
        elif kind != "special":
            self.map(block, kind, a, b, bound=2 * a.bound * b.bound if kind == "mul" else a.bound + b.bound)
        elif dtype == "f32":
            by = self.map(block, "add", self.map(block, "abs", b), self.constant(block, dtype, 1))
            block.values.remove(by)
            function, by = self.random.choice(
                (("true_div", by), ("div", self.constant(block, dtype, self.number(4))))
            )
            inexact = self.map(block, function, a, by)
            block.values.remove(inexact)
            self.map(block, self.random.choice(("floor", "ceil", "rint", "trunc")), inexact)
        else:
            function = self.random.choice(("and", "or", "not", "shift_left", "shift_right"))
            if function.startswith("shift"):
                b = self.constant(block, dtype, self.number(self.random.choice((0, 1, 3, 32, 40))))
            self.map(block, function, *(a, b)[: 2 - (function == "not")], bound=8 * (a.bound + b.bound))

    def convert(self, block):
        value = self.pick(block)
        if value.dtype in ("f32", "f16", "bf16") and self.chance(0.3):
            # Adding 0 leaves no -0, which the chip does not promise to keep.
            value = self.map(block, "add", self.cast(block, value, "f32"), self.constant(block, "f32", 0))
            bits = self.map(block, "bitcast", value, dtype="i32", bound=math.inf)
            self.map(block, "bitcast", bits, dtype="f32", bound=value.bound)
            block.values.remove(bits)
        elif self.chance(0.1):
            self.map(block, "cast", value)
        else:
            self.cast(block, value, self.random.choice(TYPES))

    def choose(self, block):
        function, dtype = self.random.choice(
            [(f, "f32") for f in ("lt", "le", "gt", "ge", "eq")] + [("eq", "i32")]
        )
        test = self.map(
            block, function, self.operand(block, dtype), self.operand(block, dtype), dtype="bool", bound=1
        )
        if self.chance(0.4):
            function = self.random.choice(("and", "or", "not"))
            test = self.map(block, function, *(test, self.operand(block, "bool"))[: 2 - (function == "not")])
        self.map(block, "where", test, self.operand(block, "f32"), self.operand(block, "f32"))

    def broadcast(self, block):
        value = self.load(block) if self.chance(0.4) else self.pick(block)
        self.map(block, "broadcast", value, axes=self.some_axes(block))

    def iota(self, block):
        if block.axes:
            stride = self.random.choice(("1", "-2", self.number(3), f"({self.varying(block)}) % 3"))
            axis = self.random.choice(block.axes)
            self.emit(block, "iota", [], "i32", [axis], f"stride={stride}", 3 * axis.size)

    def read(self, block):
        name, tensor = self.name("k"), self.tensor("i32", 8, "in")
        self.lines.append(f'flow.read {tensor} (var="{name}", at=({self.varying(block)}) % 8)')
        dtype = self.random.choice(("i32", "f32"))
        scalar = replace(self.constant(block, dtype, f"signed({name})"), bound=BOUND)
        block.values.pop()
        value = self.operand(block, dtype)
        self.map(block, "add", value, scalar, bound=value.bound + BOUND)

    def reduce(self, block):
        if value := self.pick(block, "f32", lambda value: bool(value.axes)):
            value = self.small(block, value)
            kept = self.random.sample(value.axes, self.random.randrange(len(value.axes)))
            function = self.random.choice(("sum", "max", "min"))
            self.emit(block, "reduce", [value], "f32", kept, f'function="{function}"', 1100 * value.bound)

    def is_small(self, axis):
        return axis.whole and axis.written == str(axis.size) and axis.size <= 5

    def part(self, block):
        dtype = self.random.choice(("f32", "i32"))
        if value := self.pick(block, dtype, lambda value: any(map(self.is_small, value.axes))):
            along = self.random.choice(list(filter(self.is_small, value.axes)))
            fields = f"index={self.random.randrange(along.size)}"
            self.emit(block, "part", [value], dtype, set(value.axes) - {along}, fields, value.bound)

    def join(self, block):
        if small := list(filter(self.is_small, self.axes)):
            along, dtype = self.random.choice(small), self.random.choice(("f32", "i32"))
            axes = [axis for axis in self.some_axes(block) if axis is not along]
            parts = [self.like(block, dtype, axes) for _ in range(along.size)]
            self.emit(block, "join", parts, dtype, {along, *axes}, "", max(part.bound for part in parts))

    def like(self, block, dtype, axes):
        """A value of exactly this type."""
        within = [value for value in block.values if set(value.axes) <= set(axes)]
        value = self.random.choice(within[-5:]) if within and self.chance(0.85) else self.load(block, axes)
        value = self.cast(block, value, dtype)
        return value if set(value.axes) == set(axes) else self.map(block, "broadcast", value, axes=axes)

    def reindex(self, block):
        dtype = self.random.choice(("f32", "i32"))
        if not (value := self.pick(block, dtype, lambda value: bool(value.axes) and value.axes[-1].whole)):
            return
        *kept, row = value.axes
        axes = [axis for axis in self.axes if axis in kept or (axis in block.axes and self.chance(0.6))]
        for _ in range(20):
            steps = (0, 1, 1, 1, 2, -1, 8, 16)
            strides = [0 if axis in kept else self.random.choice(steps) for axis in axes]
            low, high = reach(axes, strides)
            if (spare := row.size - 1 - high + low) >= 0:
                any_offset, varying = (
                    self.random.randint(0, spare),
                    f"({self.varying(block)}) % {spare // 8 + 1}",
                )
                offset = self.random.choice((0, any_offset, any_offset // 8 * 8, varying, f"8 * ({varying})"))
                fields = f"offset={offset} - {low}, strides={strides}"
                self.emit(block, "reindex", [value], dtype, axes, fields, value.bound)
                return

    # Memory.

    def tensor(self, dtype, size, role, values=None):
        name = self.name("x")
        if values is None:
            values = self.data.integers(0 if dtype == "u8" else -BOUND, BOUND, size)
            values = values % 2 if dtype == "bool" else values
            values = values << self.data.integers(0, 50, size) if dtype == "i64" else values
        self.arrays[name] = values.astype(NUMPY_TYPES[dtype])
        self.head.append(f'%{name} = flow.tensor : {dtype}[{size}] (title="{name}", role="{role}")')
        return f"%{name}"

    def strides(self, axes, distinct):
        """As numbers, and as text."""
        order = self.random.sample(axes, len(axes)) if self.chance(0.25) else axes
        step, text = self.random.choice(((1, "1"),) * 6 + ((2, "2"), (19, "19")))
        found = {}
        for axis in reversed(order):
            found[axis] = (step, text)
            if self.chance(0.06):
                found[axis] = (-step, f"-({text})") if distinct or self.chance(0.5) else (0, "0")
            gap = self.random.choice((0, 0, 0, 1, 8, -1 if axis.size > 1 and not distinct else 0))
            step, text = step * (axis.size + gap), f"{text} * ({axis.written} + {gap})"
        return [found[axis][0] for axis in axes], f"[{', '.join(found[axis][1] for axis in axes)}]"

    def masks(self, block, axes):
        masks = []
        while self.chance(0.2):
            strides = [self.random.choice((0, 0, 0, 1, 1, 1, 2, -1)) for _ in axes]
            low, high = reach(axes, strides)
            offset = (
                f"{self.random.randint(-high // 2 - 2, 2) - low}"
                + f" + {self.varying(block)}" * self.chance(0.5)
            )
            steps = ", ".join(str(stride) if self.chance(0.7) else self.number(stride) for stride in strides)
            masks.append(f"[{offset}, [{steps}], {self.number(self.random.randint(0, high - low + 3))}]")
        return f", masks=[{', '.join(masks)}]" * bool(masks)

    def address(self, block, axes, distinct):
        """The fields of an access, its index tensor if any, and how many elements from 0 on it may touch."""
        indexed = [axis for axis in axes if self.chance(0.5)] if self.chance(0.15) else None
        strides, text = self.strides([axis for axis in axes if axis not in (indexed or ())], distinct)
        low, high = reach([axis for axis in axes if axis not in (indexed or ())], strides)
        fields, size = f"{-low}", high - low + 1
        if indexed is None:
            return f"{fields}, strides={text}{self.masks(block, axes)}", [], size
        others = iter(strides)
        strides = [0 if axis in indexed else next(others) for axis in axes]
        steps = [
            math.prod(a.size for a in indexed[indexed.index(axis) + 1 :]) if axis in indexed else 0
            for axis in axes
        ]
        count = math.prod(axis.size for axis in indexed)
        rows = self.data.permutation(count + 3)[:count] - 1
        index = self.tensor(self.random.choice(("i32", "i64")), count, "in", rows)
        fields += f", strides={strides}, rows={count + 1}, row_stride={size}, index_strides={steps}"
        return fields + self.masks(block, axes), [index], size * (count + 1)

    def emit_load(self, block, tensors, dtype, axes, fields):
        fill = self.random.choice((0, 1, 7) if dtype in ("u8", "bool") else (0, -1, 7, -3))
        fill = f"{fill}.0" if "f" in dtype else fill << 40 if dtype == "i64" and self.chance(0.3) else fill
        bound = math.inf if dtype == "i64" else BOUND
        return self.emit(block, "load", tensors, dtype, axes, f"{fields}, fill={fill}", bound)

    def load(self, block, axes=None):
        axes, dtype = self.some_axes(block) if axes is None else axes, self.random.choice(TYPES)
        if axes and self.chance(0.04):
            strides = [
                8 * 140 * math.prod(a.size for a in axes[k + 1 : -1]) for k in range(len(axes) - 1)
            ] + [1]
            tensor = self.tensor("u8", 140 * math.prod(axis.size for axis in axes[:-1]) + 2, "in")
            fields = f'offset=8 * core(), strides={strides}, bits="{self.random.choice(("lsb", "msb"))}"'
            return self.emit(block, "load", [tensor], "bool", axes, fields, 1)
        if dtype in ("i16", "i64") and self.chance(0.2):  # as words
            fields, index, size = self.address(block, axes, distinct=False)
            tensors = [self.tensor(dtype, 2 * size, "in"), *index]
            words = self.emit_load(block, tensors, "i32", axes, f"offset={fields}")
            block.values[-1] = replace(words, bound=math.inf)
            return block.values[-1]
        if self.chance(0.06):  # only the mask keeps it inside its tensor
            strides, text = self.strides(axes, distinct=False)
            size = self.random.randint(1, reach(axes, strides)[1] + 2)
            offset = f"{self.varying(block)} - {self.random.randint(0, 12)}"
            fields = f"offset={offset}, strides={text}, masks=[[{offset}, {text}, {size}]]"
            return self.emit_load(block, [self.tensor(dtype, size, "in")], dtype, axes, fields)
        fields, index, size = self.address(block, axes, distinct=False)
        tensors = [self.tensor(dtype, size + 4, "in"), *index]
        return self.emit_load(block, tensors, dtype, axes, f"offset=({self.varying(block)}) % 5 + {fields}")

    def reload(self, block):
        axes = self.some_axes(block)
        fields, index, size = self.address(block, axes, distinct=False)
        if memories := [memory for memory in block.memories if memory.share >= size]:
            memory = self.random.choice(memories)
            fresh = ", fresh=true" * (memory.recurrent and len(block.trips) > memory.loops)
            fields = f"offset={memory.start} + {fields}{fresh}"
            value = self.emit_load(block, [memory.name, *index], memory.dtype, axes, fields)
            block.values[-1] = replace(value, bound=math.inf)

    def store(self, block, value=None):
        value = value or self.pick(block)
        fields, index, size = self.address(block, value.axes, distinct=True)
        may_store = [
            m for m in block.memories if m.share >= size and (m.recurrent or m.loops == len(block.trips))
        ]
        if may_store and self.chance(0.5):
            memory = self.random.choice(may_store)
        else:
            number, shares = "core()", CORES
            for trip, count in block.trips:
                number, shares = f"({number}) * {count} + {trip}", shares * count
            dtype = value.dtype if self.chance(0.6) else self.random.choice(TYPES)
            name = self.tensor(dtype, shares * size, "inout")
            memory = Memory(name, dtype, size, f"({number}) * {size}", len(block.trips), self.chance(0.5))
            block.memories.append(memory)
        operands = ", ".join([memory.name, self.cast(block, value, memory.dtype).name, *index])
        self.lines.append(f"tile.store {operands} (offset={memory.start} + {fields})")

    # Control flow.

    def yield_like(self, block, values):
        ends = []
        for value in values:
            same = [each for each in block.values if each.type == value.type]
            end = (
                self.random.choice(same)
                if same and self.chance(0.6)
                else self.like(block, value.dtype, value.axes)
            )
            ends.append(end if value.dtype == "i64" else self.small(block, end))
        if ends:
            self.lines.append(f"flow.yield {', '.join(end.name for end in ends)}")

    def renamed(self, values):
        return [
            replace(v, name=self.name("%v"), bound=math.inf if v.dtype == "i64" else BOUND) for v in values
        ]

    def open(self, op, operands, results, rest):
        names, types = (", ".join(getattr(result, key) for result in results) for key in ("name", "type"))
        listed = ", ".join(operand.name for operand in operands)
        self.lines.append(f"{names and names + ' = '}flow.{op} {listed} {types and ': ' + types} {rest} {{")

    def loop(self, block):
        firsts = [self.small(block, self.pick(block)) for _ in range(self.random.choice((0, 1, 1, 2, 3)))]
        arguments, results = self.renamed(firsts), self.renamed(firsts)
        var, trips = self.name("i"), self.random.choice((0, 1, 2, 3, 3, 5)[: 6 - block.depth])
        stop = self.number(trips)
        fields = self.random.choice((f"stop={stop}",) * 4 + (f"start={stop} - 1, stop=-1, step=-1",))
        if self.chance(0.6):
            slots = self.random.choice(("1", "2", "2", self.number(2, always=True)))
            slot = self.random.choice((f"{var} % {slots}", f"({self.varying(block)} + {var}) % {slots}", "0"))
            fields += f", slot={slot}, slots={slots}, load_slots={self.random.choice(('1', slots))}"
        taken = ", ".join(f"{argument.name} : {argument.type}" for argument in arguments)
        self.open("for", firsts, results, f'(var="{var}", {fields}) {taken and "with " + taken}')
        inner = block.inner((var, max(trips, 1)))
        inner.values += arguments
        self.body(inner, arguments)
        self.lines.append("}")
        block.values += results
        # What the loop has stored may be read after it, but no longer be stored.
        for memory in inner.memories[len(block.memories) :]:
            start = memory.start.replace(f" + {var})", " + 0)")
            block.memories.append(replace(memory, start=start, loops=-1, recurrent=False))

    def branch(self, block):
        results = self.renamed(self.pick(block) for _ in range(self.random.choice((0, 1, 1, 2))))
        condition = self.random.choice((f"({self.varying(block)}) % 2", self.number(0), self.number(1)))
        self.open("if", [], results, f"(condition={condition})")
        self.body(block.inner(), results)
        if results or self.chance(0.5):
            self.lines.append("} else {")
            self.body(block.inner(), results)
        self.lines.append("}")
        block.values += results

    def body(self, block, results):
        self.bind_counts(block, 0.8)
        self.statements(block, self.random.randint(0, 8 - block.depth))
        self.yield_like(block, results)


def differences(program, backend):
    """The names of the tensors that a backend leaves otherwise than `tiles` does."""
    expected, found = program.results("tiles"), program.results(backend)
    return [name for name in expected if not np.array_equal(expected[name], found[name])]
