"""Which cores a kernel's entries run on, and how each kind of core starts."""

from collections.abc import Sequence

from ascdsl.backends.ascendc.names import DEVICE
from ascdsl.dialects import flow
from ascdsl.errors import AscError
from ascdsl.targets.atlas_a2 import CUBE_CORE, UB_USABLE

VECTOR_ONLY, CUBE_ONLY, MIXED = "AIV_ONLY", "AIC_ONLY", "MIX_AIC_1_2"
_POSITIONS = {"L1": "A1", "L0A": "A2", "L0B": "B2", "L0C": "CO1"}

# For each kind of core: the statement that starts it, and the memories that this declares.
STARTS = {flow.VECTOR: "ASCDSL_START(ub);", flow.CUBE: "ASCDSL_START_CUBE(l1, l0a, l0b, l0c);"}
POOLS = ("ub", *(memory.lower() for memory in _POSITIONS))

_POOLS_ON_A_CUBE = " \\\n".join(
    f"    TBuf<TPosition::{position}> pool_{position}; "
    f"pipe.InitBuffer(pool_{position}, {CUBE_CORE.memories[memory].size}); \\\n"
    f"    [[maybe_unused]] const auto {memory.lower()} = pool_{position}.Get<uint8_t>();"
    for memory, position in _POSITIONS.items()
)
MACROS = {
    flow.VECTOR: f"""\
// Resets what an earlier kernel may have left set, and makes `ub` the whole of the usable Unified Buffer.
#ifdef __NPU_ARCH__  // CANN 8.5 and later, which can do without the cost of a TPipe
#define ASCDSL_START(ub) using namespace {DEVICE}; SetAtomicNone(); SetMaskNorm(); ResetMask(); \\
    [[maybe_unused]] const LocalTensor<uint8_t> ub(TPosition::VECCALC, 0, {UB_USABLE})
#else
#define ASCDSL_START(ub) using namespace {DEVICE}; TPipe pipe; TBuf<TPosition::VECCALC> pool; \\
    pipe.InitBuffer(pool, {UB_USABLE}); [[maybe_unused]] const auto ub = pool.Get<uint8_t>()
#endif""",
    flow.CUBE: f"""\
// Takes all of a cube core's memories, and resets its modes. Destroy() lowers the flags that a TPipe raises.
#define ASCDSL_START_CUBE(l1, l0a, l0b, l0c) using namespace {DEVICE}; TPipe pipe; \\
{_POOLS_ON_A_CUBE} \\
    pipe.Destroy(); SetAtomicNone(); SetHF32Mode(false)""",
}


def type_of(kernel: flow.Kernel) -> str:
    """All its entries have the one type, since CANN 8.1 takes only one in a source file."""
    if flow.CUBE not in (kinds := kernel.kinds_of_core):
        return VECTOR_ONLY
    return MIXED if flow.VECTOR in kinds or any(task.phase for task in kernel.tasks) else CUBE_ONLY


def by_type(kernels: Sequence[flow.Kernel]) -> dict[str, list[flow.Kernel]]:
    """Those that may share a file."""
    found: dict[str, list[flow.Kernel]] = {}
    for kernel in kernels:
        found.setdefault(type_of(kernel), []).append(kernel)
    return found


def expect_one_type(kernels: Sequence[flow.Kernel]) -> None:
    if len(groups := list(by_type(kernels).values())) > 1:
        first, second = (group[0].title for group in groups[:2])
        raise AscError(
            f"'{first}' and '{second}' run on different kinds of core, which CANN 8.1 cannot build from one "
            "file; compile them apart with --kernel, or use export, which writes a file for each kind"
        )
