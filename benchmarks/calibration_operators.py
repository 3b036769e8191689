"""The vendor's SwiGlu and RmsNorm as vec programs, beside their published timings.

The programs take the steps of hicann/ops-nn @e5c3fa932, with the tiles that its tiling code picks. The timed
binaries are older, and may differ. The timings on a 910B2 are cann-bench's (@d59d44c, with L2 flushed). The
others are from model runs, in the test data of msopmodeling 1.0.9.

Both kernels set up a TPipe, and are estimated as ours are on CANN 8.1. They also run code that no vec op
stands for, which `scalar_code` puts in. Built with its real TPipe and TQue for the proxy of code_size.py,
SwiGlu runs 25 to 28 lines of code, and 345 instructions before its first load. The three sizes below bring
the rebuild to that. RmsNorm gets only its queues' share: the less code the vendor is taken to run, the more
a line must cost.
"""

from collections.abc import Iterator

from calibration_programs import Figure, buffer, loop, tensor

from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text
from ascdsl.dtypes import BYTES
from ascdsl.profile import Report
from ascdsl.profile.estimate import Estimate
from ascdsl.targets import SOCS

SWIGLU_SETUP = 120  # instructions that work out its copies' parameters
SWIGLU_REST = 90  # what is left of its lines; it runs after the last tile
QUEUE = 60  # instructions for one tensor's way through a TQue: allocate, enqueue, dequeue and free

SWIGLU = [  # chip, type, the output's rows and columns, a tile's, sets of buffers, measured us
    ("910b2", "f16", 1024, 1024, 19, 512, 2, 15.44),
    ("910b2", "f32", 2048, 2048, 27, 256, 2, 35.86),
    ("910b2", "bf16", 4096, 4096, 19, 512, 2, 58.84),
    ("910b2", "f16", 8192, 8192, 19, 512, 2, 288.77),
    ("910b2", "f32", 2039, 32760, 27, 256, 2, 748.86),
    ("910b2", "f16", 1009, 1008, 38, 256, 2, 16.1),
    ("910b2", "f16", 2049, 512, 19, 512, 2, 15.46),
    ("910b2", "f32", 273, 509, 18, 384, 2, 9.62),
    ("910b2", "f16", 3003, 506, 19, 506, 2, 21.04),
    ("910b2", "f32", 512, 2048, 27, 256, 2, 18.28),
    ("910b2", "f32", 2046, 2048, 27, 256, 2, 36.44),
    ("910b4-1", "bf16", 1, 256, 1, 256, 2, 3.66),
    ("910b4-1", "bf16", 8, 2304, 6, 1536, 2, 5.54),
    ("910b4-1", "bf16", 16, 2304, 5, 1792, 2, 6.20),
    ("910b4-1", "bf16", 32, 2304, 4, 2048, 2, 7.74),
    ("910b4-1", "bf16", 45, 2304, 4, 2048, 2, 8.98),
    ("910b4-1", "bf16", 256, 2048, 27, 512, 1, 13.08),
    ("910b2", "bf16", 1, 2048, 1, 2048, 2, 4.18),  # the chip is not named, but runs at this one's clock
]
RMS_NORM = [  # chip, type, rows, columns, measured us
    ("910b2", "bf16", 4096, 2048, 64.6),
    ("910b2", "f16", 4096, 4096, 75.66),
    ("910b2", "f32", 4096, 8192, 145.76),
    ("910b2", "bf16", 4092, 4097, 81.26),
    ("910b2", "f32", 8176, 2049, 132.02),
    ("910b2", "bf16", 8168, 4099, 154.34),
    ("910b2", "f32", 3999, 2049, 69.0),
    ("910b2", "bf16", 4335, 4097, 85.42),
    ("910b2", "f32", 231, 4096, 11.1),
    ("910b2", "bf16", 1022, 8192, 30.4),
    ("910b2", "f16", 1020, 4096, 24.34),
    ("910b4-1", "bf16", 4096, 2048, 65.86),
    ("910b4-1", "bf16", 4096, 4096, 77.59),
    ("910b4-1", "bf16", 4096, 7168, 149.67),
    ("910b4-1", "bf16", 8, 4096, 6.28),
    ("910_9381", "bf16", 1, 4096, 3.14),  # given only as an A3
]


def scalar_code(instructions: int, name: int) -> str:
    """Arithmetic of about this size, in the model. A `name` keeps it from being computed only once."""
    sizes = SOCS["910b2"].costs.code
    terms = round((instructions - sizes.branch) / (3 * sizes.operation))
    value = " + ".join(f"min(core(), {1000 * name + term + 1})" for term in range(terms))
    return f"flow.if (condition={value} == 1) {{ }}\n"


def let(**values: object) -> str:
    return "".join(f'flow.let (var="{name}", value={value})\n' for name, value in values.items())


def flag(op: str, event: str, number: int | str = 0) -> str:
    return f'vec.{op} (event="{event}", id={number})\n'


def hand_over(event: str, number: int | str = 0) -> str:
    return flag("set", event, number) + flag("wait", event, number)


def steps(*instructions: str, count: str = "n") -> str:
    """Count-form calls, each with a barrier after it."""
    calls = (each.partition(" with ") for each in instructions)
    return "".join(
        f"vec.{call} ({more and more + ', '}count={count}) vec.barrier\n" for call, _, more in calls
    )


def estimate(soc: str, host: str, cores: int, body: str) -> Report:
    text = (
        f'flow.kernel (title="k", soc="{soc}") {{ {host} flow.task (title="t", cores={cores}) {{ {body} }} }}'
    )
    return Estimate(flow.kernels(from_text(text))[0], {}, cann_8_1=True).report()


def swiglu(soc: str, dtype: str, rows: int, columns: int, height: int, width: int, slots: int) -> Report:
    """Cores take tiles in turn. Each has two strided loads and a store."""
    item = BYTES[dtype]
    lanes = height * (width + -width % (32 // item))
    across = -(-columns // width)
    tiles = across * -(-rows // height)
    cores = min(tiles, SOCS[soc].cores)
    host = tensor("x", 2 * rows * columns, dtype=dtype) + tensor("y", rows * columns, "out", dtype)
    host += let(M=rows, N=columns, height=height, width=width, across=across, size=lanes * item, cores=cores)

    bursts = f"bursts=h, length={item} * w"

    def load(name: str, queue: int) -> str:
        at = f"2 * N * row + column + {queue} * N"
        copy = f"vec.load %{name}, %x (at=[0, {at}], {bursts}, memory_gap={item} * (2 * N - w))"
        number = f"slot + {2 * queue}"
        return (
            scalar_code(QUEUE, queue) + flag("wait", "V_MTE2", number) + copy + flag("set", "MTE2_V", number)
        )

    take_a, take_b = (
        flag("wait", "MTE2_V", "slot") + flag("wait", "MTE3_V", "slot"),
        flag("wait", "MTE2_V", "slot + 2"),
    )
    free_a, free_b = flag("set", "V_MTE2", "slot"), flag("set", "V_MTE2", "slot + 2")
    setup = buffer("t", "f32", 4 * lanes, f"{3 * slots} * size") + scalar_code(SWIGLU_SETUP, 3)
    if dtype == "f32":
        setup += f"vec.Duplicate %t (scalar=1.0, count={lanes})\n"
        silu = ("Muls %c, %a with scalar=-1.0", "Exp %c, %c", "Adds %c, %c with scalar=1.0", "Div %c, %t, %c")
        compute = take_a + "vec.barrier\n" + steps(*silu, "Mul %c, %c, %a") + free_a
        compute += take_b + steps("Mul %c, %c, %b") + free_b
    else:
        setup += buffer("u", "f32", 4 * lanes, f"{3 * slots + 2} * size")
        silu = ("Muls %u, %t with scalar=-1.0", "Exp %u, %u", "Adds %u, %u with scalar=1.0", "Div %u, %t, %u")
        compute = take_a + steps('Cast %t, %a with mode="NONE"') + free_a + steps(*silu)
        compute += take_b + steps('Cast %t, %b with mode="NONE"') + free_b
        compute += steps("Mul %u, %u, %t", 'Cast %c, %u with mode="RINT"')
    trip = [
        let(tile="core() + i * cores", slot=f"i % {slots}"),
        let(row="tile // across * height", column="tile % across * width"),
        let(h="min(height, M - row)", w="min(width, N - column)", n=f"h * align(w, {32 // item})"),
        *(buffer(name, dtype, lanes * item, f"({slots * k} + slot) * size") for k, name in enumerate("abc")),
        *(load("a", 0), load("b", 1), compute, scalar_code(QUEUE, 2), hand_over("V_MTE3", "slot")),
        f"vec.store %y, %c (at=[N * row + column, 0], {bursts}, memory_gap={item} * (N - w))",
        flag("set", "MTE3_V", "slot"),
    ]
    body = loop(f"ceildiv({tiles} - core(), cores)", "\n".join(trip))
    return estimate(soc, host, cores, setup + body + scalar_code(SWIGLU_REST, 4) + "vec.barrier")


def rms_norm(soc: str, dtype: str, rows: int, columns: int) -> Report:
    """One row at a time, in one set of buffers. The scalar unit takes each row's root."""
    item, room = BYTES[dtype], 10240 if dtype == "f32" else 12288
    share = -(-rows // SOCS[soc].cores)
    power = 1 << columns.bit_length() - 1
    host = tensor("x", rows * columns, dtype=dtype) + tensor("gamma", columns, dtype=dtype)
    host += tensor("y", rows * columns, "out", dtype) + tensor("rstd", rows, "out", "f32")
    host += let(M=rows, n=columns, share=share, power=power, halvings=power.bit_length() - 7)
    setup = "".join(buffer(name, dtype, room * item, k * room * item) for k, name in enumerate("agc"))
    setup += buffer("roots", "f32", 256, 3 * room * item)
    for k, name in enumerate("s" if dtype == "f32" else "ts"):
        setup += buffer(name, "f32", 4 * room, 3 * room * item + 256 + 4 * room * k)
    setup += let(mine="min(share, M - core() * share)", batches="ceildiv(mine, 64) - 1")
    setup += scalar_code(QUEUE, 0) + f"vec.load %g, %gamma (length={item} * n)" + hand_over("MTE2_V", 1)

    free = flag("set", "V_MTE2")
    scale = "Muls %s, %{} with scalar=fdiv(1.0, fdiv(to_real(row), 3.0))".format  # a root costs as a division
    if dtype == "f32":
        square = steps("Mul %s, %a, %a")
        finish = steps(scale("a")) + free + flag("wait", "MTE3_V") + steps("Mul %c, %s, %g")
    else:
        square = steps('Cast %t, %a with mode="NONE"') + free + steps("Mul %s, %t, %t")
        finish = steps(scale("t")) + flag("wait", "MTE3_V")
        finish += steps('Cast %t, %g with mode="NONE"', "Mul %s, %s, %t", 'Cast %c, %s with mode="RINT"')
    halve = let(half="power // shl(2, k)") + steps("Add %s, %s, %s with at=[0, 0, half]", count="half")
    tail = steps("Add %s, %s, %s with at=[0, 0, power]", count="n - power")
    total = [
        f"flow.if (condition=power < n) {{ {tail} }}",
        loop("halvings", halve, "k"),
        "vec.WholeReduceSum %s, %s (mask=64)",
        hand_over("V_S") + hand_over("S_V"),
    ]

    def batch(number: str, length: str) -> str:
        """Up to 64 rows, and then their roots. The last batch has a copy of the code to itself."""
        trip = [
            let(row=f"core() * share + 64 * {number} + i") + scalar_code(QUEUE, 1) + flag("wait", "V_MTE2"),
            f"vec.load %a, %x (at=[0, row * n], length={item} * n)" + hand_over("MTE2_V"),
            *(square, *total, finish, scalar_code(QUEUE, 2), hand_over("V_MTE3")),
            f"vec.store %y, %c (at=[row * n, 0], length={item} * n)" + flag("set", "MTE3_V"),
        ]
        store = f"vec.store %rstd, %roots (at=[core() * share + 64 * {number}, 0], length=4 * ({length}))"
        return loop(length, "\n".join(trip)) + scalar_code(QUEUE, 3) + hand_over("V_MTE3", 1) + store

    body = setup + loop("batches", batch("j", "64"), "j") + batch("batches", "mine - 64 * batches")
    return estimate(soc, host, -(-rows // share), body)


def swiglu_figures() -> Iterator[Figure]:
    for soc, dtype, rows, columns, height, width, slots, measured in SWIGLU:
        report = swiglu(soc, dtype, rows, columns, height, width, slots)
        yield Figure(f"SwiGlu to {dtype} {rows} x {columns}, {soc}", "task us", measured, report.time_us)


def rms_norm_figures() -> Iterator[Figure]:
    for soc, dtype, rows, columns, measured in RMS_NORM:
        report = rms_norm(soc, dtype, rows, columns)
        yield Figure(f"RmsNorm of {dtype} {rows} x {columns}, {soc}", "task us", measured, report.time_us)
