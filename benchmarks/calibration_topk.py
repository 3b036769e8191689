"""The top-k of pto-isa's kernels/manual/a2a3/topk as a vec program, beside the timings in its README.

They are from 48 cores of an A3, whose clock is not given; the faster one makes the instructions dearer. Each
row of 1,024 keys is sorted whole, with a copy after each merge, and two GatherMasks split the records. Those
are `vec.Pack` here, which has that instruction's measured rate. The README's f16 timing is left out, since
we sort only f32 keys.
"""

from collections.abc import Iterator

from calibration_programs import Figure, buffer, estimate, loop, pipelined, tensor

KEYS, KEPT, PITCH, CORES = 1024, 1000, 1280, 48
TIMINGS = [(4800, 324.106, 0.94), (3456, 238.819, 0.915), (2304, 161.375, 0.887)]  # rows, us, vector's share


def merged(run: int, lists: int, length: int) -> str:
    """One level of merges, and the copy back."""
    starts = ", ".join(f"{2 * run * lists} * group + {2 * run * (number % lists)}" for number in range(4))
    lengths = [length * (number < lists) for number in range(4)]
    call = (
        f"vec.MrgSort %spare{', %records' * 4} (at=[{2 * run * lists} * group, {starts}], lengths={lengths})"
    )
    return loop(KEYS // (run * lists), call, "group") + " vec.barrier " + copied("records", "spare")


def copied(to: str, source: str) -> str:
    return f"vec.Copy %{to}, %{source} (mask=64, repeats={2 * KEYS // 64}) vec.barrier\n"


def topk_figures() -> Iterator[Figure]:
    setup = buffer("keys", "f32", 8192, "i % 2 * 8192") + buffer("positions", "u32", 4096, 16384)
    setup += buffer("records", "f32", 8192, 20480) + buffer("spare", "f32", 8192, 28672)
    setup += buffer("bits", "u8", 256, 36864) + buffer("split", "i32", 16384, "40960 + i % 2 * 16384")
    setup += "%words = vec.view %spare : i32\n"
    row = f"vec.Sort32 %records, %keys, %positions (at=[0, row * {KEYS}, 0], repeats=32) vec.barrier\n"
    row += merged(32, 4, 32) + merged(128, 4, 128) + merged(512, 2, 512) + copied("spare", "records")
    row += f"vec.Pack %split, %words, %bits (count={2 * KEPT}) vec.barrier\n" * 2
    for rows, measured, share in TIMINGS:
        first = f"(core() * {rows // CORES} + 2 * i)"
        load = f"vec.load %keys, %x (at=[0, {first} * {PITCH}], bursts=2, length=4096, memory_gap=1024)"
        store = "vec.store %{}, %split (at=[{} * {}, 0], length=8000)\n".format
        body = pipelined(
            rows // CORES // 2,
            2,
            setup,
            load,
            loop(2, row, "row"),
            store("y", first, KEPT) + store("z", first, KEPT),
        )
        tensors = tensor("x", rows * PITCH, dtype="f32")
        tensors += "".join(tensor(name, rows * KEPT, "out", "i32") for name in "yz")
        report = estimate(body, tensors, CORES, "910_9391")
        name = f"Top {KEPT} of f32 {rows} x {KEYS}"
        yield Figure(name, "task us", measured, report.time_us)
        yield Figure(name, "vector us", measured * share, report.vector_cycles / report.kernel.chip.clock_mhz)
