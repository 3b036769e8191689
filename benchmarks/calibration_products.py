"""Published matrix products whose tiling is known, each rebuilt as a vec program beside its timing.

The sources are asc-devkit's best practices (BEST) and tuning guide (GUIDE), pto-isa's gemm_performance (PTO)
and catlass (CAT). Every program is double-buffered, and has flags where some of the originals have the unit
flag. A source that names no chip is taken to use a 910B2 or, with 20 cores, a 910B3.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from calibration_programs import Figure, buffer, loop, pipelined, tensor

from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text
from ascdsl.dtypes import BYTES, SUMMED_IN
from ascdsl.profile import Report, profile


def flag(op: str, event: str, number: int | str) -> str:
    return f'vec.{op} (event="{event}", id={number})\n'


def when(condition: str, body: str) -> str:
    return f"flow.if (condition={condition}) {{ {body} }}\n"


@dataclass(frozen=True)
class Product:
    shape: tuple[int, int, int]  # M, N and K
    each: tuple[int, int] | None = None  # what a core has of the result; by default they take tiles in turn
    tile: tuple[int, int, int] = (128, 256, 64)
    steps: tuple[int, int] = (4, 4)  # through L0, for each load of A and of B
    ahead: bool = False  # whether each load is issued before the arithmetic on the one before it
    b: str = "kn"  # or "nk", or "nz"
    dtype: str = "f16"
    out: str = "f16"
    cores: int = 24
    soc: str = "910b2"
    vector_ops: int = 0  # on each sum, by the block's vector cores
    slots: int = 4

    def tiles(self, block: str) -> tuple[str, str]:
        """How many a block has, and the names for the one that it has reached."""
        (m, n, _), (rows, columns, _) = self.shape, self.tile
        if self.each:
            (down, across), wide = self.each, -(-n // self.each[1])
            top, left = f"{block} // {wide} * {down}", f"{block} % {wide} * {across}"
            bottom, right = f"min({top} + {down}, {m})", f"min({left} + {across}, {n})"
            wide = f"ceildiv({right} - ({left}), {columns})"
            count, number = f"ceildiv({bottom} - ({top}), {rows}) * {wide}", "t"
        else:
            top, left, bottom, right, wide = 0, 0, m, n, -(-n // columns)
            count = f"({wide * -(-m // rows) + self.cores - 1} - {block}) // {self.cores}"
            number = f"({block} + t * {self.cores})"
        names = {
            "row": f"{top} + {number} // {wide} * {rows}",
            "column": f"{left} + {number} % {wide} * {columns}",
            "m": f"align(min({rows}, {bottom} - row), 16)",
            "n": f"min({columns}, {right} - column)",
        }
        return count, "".join(f'flow.let (var="{name}", value={value})\n' for name, value in names.items())

    def load(self, operand: str, first: str, depth: int) -> str:
        (_, n, k), block = self.shape, 32 // BYTES[self.dtype]
        if operand == "a" or self.b == "nk":
            start, rows = ("row", "m") if operand == "a" else ("column", "n")
            fields = f"rows={rows}, columns={depth}, pitch={k}, strip_rows=align({rows}, 16)"
            return f"vec.Nd2Nz %{operand}1, %{operand} (at=[0, {start} * {k} + {first}], {fields})\n"
        if self.b == "nz":
            fields = f"strips=ceildiv(n, {block}), rows={depth}, source_gap={k - depth}"
            return f"vec.LoadStrips %b1, %b (at=[0, column * {k} + {first} * {block}], {fields})\n"
        fields = f"rows={depth}, columns=n, pitch={n}, strip_rows={depth}"
        return f"vec.Nd2Nz %b1, %b (at=[0, {first} * {n} + column], {fields})\n"

    def operand(self, name: str, steps: int, number: str) -> tuple[str, str, str]:
        """Its statements before a tile, before the steps of the load with this number, and in each step."""
        step, first_id = self.tile[2], 2 * "ab".index(name)
        count = self.shape[2] // (steps * step)

        def flag_id(index: str) -> str:
            return f"{first_id} + (t * {count} + {index}) % 2"

        def fill(index: str) -> str:
            load = self.load(name, f"({index}) * {steps * step}", steps * step)
            return flag("wait", "MTE1_MTE2", flag_id(index)) + load + flag("set", "MTE2_MTE1", flag_id(index))

        if name == "a":
            unpack = f"vec.LoadData3D %a0, %a1 (strip_rows=16, width={step}, rows=m, columns={step})\n"
        else:
            fractals = f"ceildiv(n, 16) * {step * BYTES[self.dtype] // 32}"
            unpack = f"vec.LoadData2D %b0, %b1 (repeats={fractals})\n"
        before = when(f"{number} + 1 < {count}", fill(f"{number} + 1")) if self.ahead else fill(number)
        in_step = when(f"done % {steps} == 0", flag("wait", "MTE2_MTE1", flag_id(number))) + unpack
        in_step += when(f"done % {steps} == {steps - 1}", flag("set", "MTE1_MTE2", flag_id(number)))
        return fill("0") * self.ahead, before, in_step

    def cube_task(self) -> str:
        (_, n, k), step = self.shape, self.tile[2]
        more, fewer = (min(each, k // step) for each in self.steps)  # A never has fewer than B
        first_a, before_a, step_a = self.operand("a", more, "i")
        first_b, before_b, step_b = self.operand("b", fewer, f"i * {more // fewer} + j")
        multiply = (
            f'flow.let (var="done", value=i * {more} + j * {fewer} + s)\n'
            + flag("wait", "M_MTE1", "done % 2")
            + step_a
            + step_b
            + flag("set", "MTE1_M", "done % 2")
            + flag("wait", "MTE1_M", "done % 2")
            + f"vec.Mmad %c0, %a0, %b0 (m=m, n=n, k={step})\n"
            + flag("set", "M_MTE1", "done % 2")
        )
        depth = loop(
            k // (more * step), before_a + loop(more // fewer, before_b + loop(fewer, multiply, "s"), "j")
        )
        count, names = self.tiles("core()")
        store = (
            f"vec.Fixpipe %c, %c0 (at=[row * {n} + column, 0], rows=m, columns=n, pitch={n}, strip_rows=m)\n"
        )
        if self.vector_ops:
            place = f"at=[{self.slot('core()')}, 0]"
            store = f"vec.Fixpipe %ring, %c0 ({place}, rows=m, columns=n, pitch=n, strip_rows=m)"
            store = f'vec.cross_core_wait (id=1) {store} vec.cross_core_set (id=0, pipe="FIX")\n'
        tile = names + first_a + first_b + flag("wait", "FIX_M", 0) + depth
        tile += flag("set", "M_FIX", 0) + flag("wait", "M_FIX", 0) + store + flag("set", "FIX_M", 0)
        memories = {"a1": "L1", "b1": "L1", "a0": "L0A", "b0": "L0B", "c0": "L0C"}
        rooms = "".join(
            f"%{name} = vec.buffer : {SUMMED_IN[self.dtype] if memory == 'L0C' else self.dtype} "
            f'(memory="{memory}", size=32, address=0)\n'
            for name, memory in memories.items()
        )
        free = {"MTE1_MTE2": 4, "M_MTE1": 2, "FIX_M": 1}
        sets, waits = (
            "".join(flag(op, event, each) for event, ids in free.items() for each in range(ids))
            for op in ("set", "wait")
        )
        body = rooms + sets + loop(count, tile, "t") + waits
        return f'flow.task (title="cube", on="cube", cores={self.cores}) {{ {body} }}\n'

    def slot(self, block: str) -> str:
        return f"({block} * {self.slots} + t % {self.slots}) * {self.tile[0] * self.tile[1]}"

    def vector_task(self) -> str:
        """Each vector core has half of a tile's rows, in two pieces."""
        rows, n = self.tile[0] // 4, self.shape[1]
        piece, size = "(core() % 2 * 2 + i)", rows * self.tile[1]
        setup = buffer("x", "i32", 4 * size, f"i % 2 * {4 * size}") + buffer(
            "y", "f32", 4 * size, 8 * size + 256
        )
        setup += buffer("z", "f16", 2 * size, f"{13 * size} + i % 2 * {2 * size}")
        steps = [
            'Cast %y, %x (mode="NONE"',
            *["Muls %y, %y (scalar=1.0"] * (self.vector_ops - 2),
            'Cast %z, %y (mode="RINT"',
        ]
        at = f"(row + {piece} * {rows}) * {n} + column"
        pieces = pipelined(
            2,
            2,
            setup,
            f"vec.load %x, %ring (at=[0, {self.slot('core() // 2')} + {piece} * {size}], length={4 * size})",
            "".join(f"vec.{step}, count={size}) vec.barrier\n" for step in steps),
            f"vec.store %c, %z (at=[{at}, 0], bursts={rows}, length=2 * n, memory_gap=2 * ({n} - n))",
        )
        free = 'vec.cross_core_set (id=1, pipe="MTE2")\n'
        count, names = self.tiles("(core() // 2)")
        body = free * self.slots + loop(count, f"{names} vec.cross_core_wait (id=0) {pieces} {free}", "t")
        return f'flow.task (title="vector", cores={2 * self.cores}) {{ {body} }}\n'

    def estimate(self) -> Report:
        m, n, k = self.shape
        text = tensor("a", m * k, dtype=self.dtype) + tensor("b", k * n, dtype=self.dtype)
        text += tensor("c", m * n, "out", self.out)
        if self.vector_ops:
            ring = self.cores * self.slots * self.tile[0] * self.tile[1]
            text += tensor("ring", ring, "workspace", "i32") + self.vector_task()
        module = from_text(f'flow.kernel (title="k", soc="{self.soc}") {{ {text} {self.cube_task()} }}')
        return profile(flow.kernels(module)[0], {})


def task_times() -> Iterator[tuple[str, Product, float]]:
    best = Product((8192,) * 3, (2048, 1536), steps=(8, 4), b="nk", soc="910b1")
    alone = replace(best, each=(8192, 8192), steps=(1, 1), cores=1)
    yield "BEST 1: one core, tiles of 64", replace(alone, tile=(64, 64, 64)), 759364
    yield "BEST 2: one core", alone, 249467
    yield "BEST 3: 2 by 12 cores, 1 step", replace(best, each=(4096, 688), steps=(1, 1)), 12541
    yield "BEST 4: 4 by 6 cores, 1 step", replace(best, steps=(1, 1)), 12284
    yield "BEST 5: 2 steps of A", replace(best, steps=(2, 1)), 5040
    yield "BEST 6: 8 and 4 steps", best, 4157
    yield "BEST 10: the basic API", replace(best, ahead=True), 4121
    yield "BEST 12: f32 out", replace(best, ahead=True, out="f32"), 4228
    for side, us in ((1536, 38.8), (3072, 206.7), (6144, 1506), (7680, 3168)):
        yield (
            f"PTO {side} cubed",
            Product((side,) * 3, (side // 4, side // 6), b="nk", out="f32", soc="910_9391"),
            us,
        )
    cat = Product((1024, 576, 6144), ahead=True, b="nk", cores=20, soc="910b3")
    yield "CAT 1024 x 576 x 6144", cat, 72.5
    yield "The same, tiles of 256 x 128", replace(cat, tile=(256, 128, 64)), 48.6
    for b, name, times in (("nz", "B as Nz", (181.4, 139.6)), ("kn", "B as [K, N]", (238.8, 252.4))):
        thin = replace(cat, shape=(20, 6144, 16384), b=b)
        yield f"CAT 20 x 6144 x 16384, {name}", thin, times[0]
        yield "The same, tiles of 32 x 320", replace(thin, tile=(32, 320, 32)), times[1]
    for order, us in (("first", 40.6), ("second", 35.3)):
        yield f"CAT 160 x 6144 x 2048, {order} order", replace(cat, shape=(160, 6144, 2048), b="nz"), us
    row = Product((1, 768, 5120), tile=(128, 128, 64), ahead=True, b="nk", dtype="f32", out="f32", cores=6)
    yield "CAT f32 1 x 768 x 5120", row, 36.3
    yield "The same, tiles of 16 x 32", replace(row, tile=(16, 32, 256), cores=24), 15.5
    quantised = Product((0, 0, 0), tile=(128, 256, 128), ahead=True, dtype="i8", soc="910b1", vector_ops=4)
    for *shape, us in (
        (512, 4096, 1024, 33.3), (1024, 4096, 1024, 42.7), (512, 8192, 1024, 52.4), (128, 16384, 1024, 38.7),
        (128, 16384, 2048, 53.8),
    ):  # fmt: skip
        yield "CAT i8 {} x {} x {}, dequantised".format(*shape), replace(quantised, shape=tuple(shape)), us
    # Its vector cores are busy for 236 us, which is nine instructions for each sum.
    grouped = replace(quantised, shape=(8192, 8192, 1024), ahead=False, b="nz", vector_ops=18)
    yield "BEST i8 with GELU, 1 slot", replace(grouped, slots=1), 353.9
    yield "The same, 4 slots", grouped, 299.3
    for name, us in (("in step", 98.7), ("staggered", 85.7)):
        yield f"GUIDE 768 x 2048 x 6144, {name}", Product((768, 2048, 6144), (128, 512)), us
    yield "GUIDE 1024 x 4095 x 1024", Product((1024, 4095, 1024), (128, 1408), steps=(1, 1)), 149.0


def core_times() -> Iterator[tuple[str, Product, float]]:
    wide = Product((128, 30720, 1024), (128, 1280))
    yield "GUIDE 128 x 30720 x 1024, 1 step", replace(wide, steps=(1, 1)), 83.7
    yield "The same, 4 steps", wide, 53.4
    yield "GUIDE 128 x 30720 x 64", Product((128, 30720, 64), (128, 1536), cores=20, soc="910b3"), 37.4
    yield "GUIDE 128 x 24576 x 512", Product((128, 24576, 512), (128, 1024), (128, 128, 64), (8, 8)), 30.9


def product_figures() -> Iterator[Figure]:
    for name, product, us in task_times():
        yield Figure(name, "task us", us, product.estimate().time_us)
    for name, product, us in core_times():
        report = product.estimate()
        yield Figure(name, "core us", us, report.time_us - report.launches[0].launch_us)
