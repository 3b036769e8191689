"""The Atlas A2 and A3 chips, as data. Source: the platform files and headers of CANN 8.1.

The backends model this one family, and so import its figures by name.
"""

from ascdsl.targets.chip import Chip, Core, Geometry, Memory, Pipe
from ascdsl.targets.costs import Costs
from ascdsl.targets.instructions import INSTRUCTIONS

GEOMETRY = Geometry(
    block=32,
    blocks=8,
    max_repeats=255,
    max_stride=255,
    max_bursts=4095,
    max_gap=2**32 - 1,
    mask_word=64,
    square=16,
    small_mmad=10,
    line=512,
)
UB = Memory(192 << 10, alignment=32, reserved=8 << 10, bank_period=512)  # the vendor's Select writes the top
EVENT_IDS = 6  # the chip has eight, of which two are reserved
CROSS_CORE_IDS = 11  # of sixteen; SyncAll takes the others
COUNTER_LIMIT = 15  # reports that a cross-core counter holds

BLOCK, REPEAT, MAX_REPEATS, GM_LINE = GEOMETRY.block, GEOMETRY.repeat, GEOMETRY.max_repeats, GEOMETRY.line
UB_BYTES, UB_USABLE, BANK_PERIOD = UB.size, UB.usable, UB.bank_period
MAX_TILE, SHORT_ROW, SQUARE = GEOMETRY.max_tile, GEOMETRY.short_row, GEOMETRY.square
FRACTAL = SQUARE * BLOCK  # bytes

VECTOR_CORE = Core(
    {"UB": UB},
    {
        "S": Pipe(reads=("GM", "UB"), writes=("UB",), overlaps_itself=False),
        "V": Pipe(reads=("UB",), writes=("UB",)),
        "MTE2": Pipe(reads=("GM",), writes=("UB",)),
        "MTE3": Pipe(reads=("UB",), writes=("GM",)),
    },
    EVENT_IDS,
)
CUBE_CORE = Core(
    {
        "L1": Memory(512 << 10, alignment=32, slow_to_fill=True),
        "L0A": Memory(64 << 10, alignment=512),
        "L0B": Memory(64 << 10, alignment=512),
        "L0C": Memory(128 << 10, alignment=1024),
    },
    {
        "S": Pipe(reads=("GM",), writes=(), overlaps_itself=False),
        "MTE2": Pipe(reads=("GM",), writes=("L1", "L0A", "L0B")),
        "MTE1": Pipe(reads=("L1",), writes=("L0A", "L0B")),
        "M": Pipe(reads=("L0A", "L0B", "L0C"), writes=("L0C",), overlaps_itself=False),  # see small_mmad
        "FIX": Pipe(reads=("L0C",), writes=("GM", "L1"), overlaps_itself=False),
    },
    EVENT_IDS,
)

CHIPS = [
    Chip(name, cores, clock_mhz, l2_mib, VECTOR_CORE, CUBE_CORE, GEOMETRY, INSTRUCTIONS, Costs())
    for name, cores, clock_mhz, l2_mib in (
        ("Ascend910B1", 48, 1850, 192),
        ("Ascend910B2", 48, 1800, 192),
        ("Ascend910B2C", 48, 1800, 192),
        ("Ascend910B3", 40, 1800, 192),
        ("Ascend910B4", 40, 1500, 96),
        ("Ascend910B4-1", 40, 1500, 168),
        ("Ascend910_9391", 48, 1850, 192),
        ("Ascend910_9392", 48, 1850, 192),
        ("Ascend910_9381", 48, 1800, 192),
        ("Ascend910_9382", 48, 1800, 192),
        ("Ascend910_9372", 40, 1800, 192),
        ("Ascend910_9362", 40, 1500, 168),
    )
]
