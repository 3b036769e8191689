"""Holds the cost model against published device timings, each rebuilt as a vec program.

    python benchmarks/calibration.py

The timings are from the READMEs of asc-devkit's examples/01_simd_cpp_api/05_best_practices, but for the
`tiny` loops (shane-kshongmo/vTriton @c54407b) and the `lone` Adds (msopmodeling 1.0.9).
calibration_operators.py has the vendor's whole operators, calibration_topk.py a kernel that sorts, and
calibration_products.py matrix products.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence

from calibration_operators import rms_norm_figures, swiglu_figures
from calibration_products import product_figures
from calibration_programs import Figure, buffer, estimate, loop, pipelined, tensor
from calibration_topk import topk_figures

from ascdsl.profile import Report


def vector_us(report: Report) -> float:
    return report.vector_cycles / report.kernel.chip.clock_mhz


def add(cores: int, tile: int, addresses: Sequence[Sequence[int]], bypass: bool = False) -> Report:
    """z = x + y on f16 [8192, 8192], whole rows dealt evenly. `addresses` has a, b and c for each slot."""
    side = 8192
    first, last = (f"({core}) * {side} // {cores} * {side}" for core in ("core()", "core() + 1"))
    at = f"{first} + i * {tile}"
    setup = f'flow.let (var="n", value=min({tile}, {last} - ({at})))\n'
    for index, name in enumerate("abc"):
        setup += buffer(
            name, "f16", 2 * tile, f"select(i % 2, {addresses[-1][index]}, {addresses[0][index]})"
        )
    body = pipelined(
        f"ceildiv({last} - {first}, {tile})",
        len(addresses),
        setup,
        f"vec.load %a, %x (at=[0, {at}], length=2 * n) vec.load %b, %y (at=[0, {at}], length=2 * n)",
        "vec.Add %c, %a, %b (count=n)",
        f"vec.store %z, %c (at=[{at}, 0], length=2 * n)",
    )
    tensors = tensor("x", side**2) + tensor("y", side**2) + tensor("z", side**2, "out")
    return estimate("vec.bypass_l2 %x vec.bypass_l2 %y\n" * bypass + body, tensors, cores)


def add_figures() -> Iterator[Figure]:
    single = [(0, 32768, 65536)]
    double = [*single, (98304, 131072, 163840)]
    staggered = [(0, 32512, 131072), (65536, 98048, 163584)]
    for name, report, task_us, busy_us in (
        ("Add 1: one core, 8 KiB tiles", add(1, 4096, single), 6909.6, 761.65),
        ("Add 2: 48 cores", add(48, 4096, single), 306.58, 15.885),
        ("Add 3: 32 KiB tiles", add(48, 16384, single), 268.5, 12.845),
        ("Add 4: double-buffered", add(48, 16384, double), 264.02, 12.846),
        ("Add 5: inputs around L2", add(48, 16384, double, bypass=True), 187.68, 12.846),
        ("Add 6: no bank conflict", add(48, 16256, staggered, bypass=True), 184.52, 6.954),
    ):
        # The timer stopped before the write-back that a bypass defers.
        yield Figure(name, "task us", task_us, report.time_us - report.deferred_us)
        yield Figure(name, "vector us", busy_us, vector_us(report))


def repack_figures() -> Iterator[Figure]:
    """f16 [8192, 8192] into 16-column panels, on a 6 by 8 grid of cores, in tiles of 144 by 128."""
    for stride, task_us, busy_us in ((144, 151.42, 47.79), (145, 144.0, 7.133)):
        setup = (
            'flow.let (var="row", value=(core() // 8 + i // 8 * 6) * 144)\n'
            'flow.let (var="column", value=core() % 8 * 1024 + i % 8 * 128)\n'
            'flow.let (var="n", value=max(0, min(144, 8192 - row)))\n'
            + buffer("a", "f16", 36864, "i % 2 * 36864")
            + buffer("b", "f16", 37120, "73728 + i % 2 * 37120")
        )
        body = pipelined(
            80,
            2,
            setup,
            "vec.load %a, %x (at=[0, row * 8192 + column], bursts=n, length=256, memory_gap=16128)",
            f"vec.Copy %b, %a (mask=128, repeats=n, blocks=[{stride}, 1], strides=[1, 8])",
            "vec.store %z, %b (at=[column * 8192 + row * 16, 0], bursts=8, length=32 * n,"
            f" memory_gap=32 * (8192 - n), chip_gap={stride} - n)",
        )
        report = estimate(body, tensor("x", 8192**2) + tensor("z", 8192**2, "out"), 48)
        yield Figure(f"Repack, block stride {stride}", "task us", task_us, report.time_us)
        yield Figure(f"Repack, block stride {stride}", "vector us", busy_us, vector_us(report))


def gelu_figures() -> Iterator[Figure]:
    """The published time is the average core's: 4096 tiles over 48 cores."""
    chain = ("Mul %y, %x, %x", "Mul %y, %y, %x", "Muls %y, %y", "Add %y, %x, %y")
    chain += ("Muls %y, %y", "Exp %y, %y", "Adds %y, %y", "Div %y, %x, %y")
    steps = "".join(
        f"vec.{step} ({'scalar=1.0, ' * step.split()[0].endswith('s')}count=16384) vec.barrier\n"
        for step in chain
    )
    report = estimate(buffer("x", "f32", 65536, 0) + buffer("y", "f32", 65536, 65536) + loop(4096, steps))
    yield Figure("GELU chain of 8 instructions", "vector us", 174.327, vector_us(report) / 48)


def _operands(dtype: str, dst: int, src0: int, src1: int) -> str:
    return "".join(buffer(name, dtype, 16384, at) for name, at in zip("cab", (dst, src0, src1), strict=True))


def bank_figures() -> Iterator[Figure]:
    broadcast = ", blocks=[1, 0, 1], strides=[8, {}, 8]".format
    for name, addresses, strides, measured in (
        ("Bank 1: none shared", (0x20000, 0, 0x10100), "", 47.8),
        ("Bank 2: sources in one bank", (0x10000, 0, 0x4000), "", 83.34),
        ("Bank 3: sources in one group", (0x14100, 0, 0x10000), "", 83.34),
        ("Bank 4: result in a source's bank", (0x4000, 0, 0x10100), "", 47.78),
        ("Bank 5: the same, 32 B on", (0x4020, 0, 0x10100), "", 75.02),
        ("Bank 6: in place", (0x10100, 0, 0x10100), "", 47.8),
        ("Bank 7: broadcast, repeat stride 1", (0x10100, 0, 0x10100), broadcast(1), 71.68),
        ("Bank 8: broadcast, repeat stride 8", (0x10100, 0, 0x10100), broadcast(8), 47.78),
    ):
        trip = f"vec.Add %c, %a, %b (mask=64, repeats=64{strides}) vec.barrier"
        report = estimate(_operands("f32", *addresses) + loop(1000, trip), soc="910b2")
        yield Figure(name, "loop us", measured, report.launches[0].core_us)


def tiny_figures() -> Iterator[Figure]:
    for name, steps, measured in (
        ("Tiny Add", ["Add %c, %a, %b"], 168.041),
        ("Tiny Max", ["Max %c, %a, %b"], 156.947),
        ("Tiny Exp, Ln, Sqrt, Rsqrt", ["Exp %c, %a", "Ln %c, %c", "Sqrt %c, %c", "Rsqrt %c, %c"], 768.066),
    ):
        trip = "".join(f"vec.{step} (count=256) vec.barrier\n" for step in steps)
        report = estimate(_operands("f16", 1024, 0, 512) + loop(10000, trip), soc="910b3")
        yield Figure(name, "loop us", measured, report.launches[0].core_us)
    for rows, columns, measured in ((16, 16, 79.8), (128, 32, 304.6)):
        step = f"vec.Add %c, %a, %b (mask={columns}, repeats={rows}, strides={[columns // 8] * 3})"
        report = estimate(_operands("f32", 0x18000, 0, 0x8000) + step)
        yield Figure(f"Lone Add of {rows} x {columns}", "cycles", measured, report.vector_cycles)


def read(columns: int, tile: tuple[int, int], passes: int = 1, quarters: int = 1) -> Report:
    """48 cores each read 256 rows of f16, every `quarters`-th of the columns `passes` times over."""
    height, width = tile
    across = -(-columns // width) // quarters
    column = f"(q * {across} + j) * {width}"
    length = f"2 * min({width}, {columns} - {column})"
    load = (
        f"vec.load %a, %x (at=[0, (core() * 256 + i * {height}) * {columns} + {column}], bursts={height},"
        f" length={length}, memory_gap={2 * columns} - {length})"
    )
    body = loop(quarters, loop(passes, loop(256 // height, loop(across, load, "j")), "p"), "q")
    return estimate(buffer("a", "f16", 2 * height * width, 0) + body, tensor("x", 12288 * columns), 48)


def read_in_step() -> Report:
    """Every core reads all of f16 [6144, 512] around L2, in the same order."""
    load = "vec.load %a, %x (at=[0, i * 65536 + j * 64], bursts=128, length=128, memory_gap=896)"
    body = buffer("a", "f16", 16384, 0) + "vec.bypass_l2 %x\n" + loop(48, loop(8, load, "j"))
    return estimate(body, tensor("x", 6144 * 512), 48)


def read_figures() -> Iterator[Figure]:
    for name, report, measured in (
        ("Read 1: 128 B copies", read(12288, (1, 64)), 564.84),
        ("Read 2: 128 B bursts", read(12288, (64, 64)), 233.54),
        ("Read 3: 2 KiB bursts", read(12288, (64, 1024)), 215.82),
        ("Read 4: the same, misaligned", read(12287, (64, 1024)), 275.3),
        ("Read 5: four passes, too large for L2", read(12288, (64, 1024), passes=4), 828.06),
        ("Read 6: four passes over each quarter", read(12288, (64, 1024), passes=4, quarters=4), 365.74),
        ("Read 7: all cores on the same lines", read_in_step(), 539.42),
    ):
        yield Figure(name, "task us", measured, report.time_us)


GROUPS: dict[str, tuple[Callable[[], Iterator[Figure]], ...]] = {
    "Whole operators": (swiglu_figures, rms_norm_figures),
    "Small kernels": (add_figures, repack_figures, gelu_figures, bank_figures, tiny_figures, read_figures),
    "Sorting": (topk_figures,),
    "Matrix products": (product_figures,),
}


def figures(group: str) -> list[Figure]:
    return [figure for each in GROUPS[group] for figure in each()]


def median_error(found: Sequence[Figure]) -> float:
    return statistics.median(abs(figure.error) for figure in found)


def bias(found: Sequence[Figure]) -> float:
    """The geometric mean of estimated over measured, less 1. Below 0, the model is too fast."""
    return statistics.geometric_mean(1 + figure.error for figure in found) - 1


def summary(name: str, found: Sequence[Figure]) -> str:
    worst = max(found, key=lambda figure: abs(figure.error))
    return f"| {name} | {len(found)} | {median_error(found):.1%} | {bias(found):+.1%} | {worst.error:+.1%} |"


def main() -> None:
    found = {group: figures(group) for group in GROUPS}
    for group, each in found.items():
        print(f"| {group} | Figure | Measured | Estimated | Error |\n|---|---|--:|--:|--:|")
        for f in each:
            print(f"| {f.name} | {f.unit} | {f.measured:.1f} | {f.estimated:.1f} | {f.error:+.1%} |")
        print()
    operators = found["Whole operators"]
    parts = {name: [f for f in operators if f.name.startswith(name)] for name in ("SwiGlu", "RmsNorm")}
    print("| Set | Figures | Median error | Signed geometric mean | Worst |\n|---|--:|--:|--:|--:|")
    parts["Both, below 25 us"] = [f for f in operators if f.measured < 25]
    for name, each in (parts | found | {"All": [f for group in found.values() for f in group]}).items():
        print(summary(name, each))


if __name__ == "__main__":
    main()
