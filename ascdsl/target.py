"""The Atlas A2 and A3 chips, as data. Source: the platform files of CANN 8.1."""

from dataclasses import dataclass

from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError

BLOCK = 32  # bytes: the unit of on-chip alignment and of vector strides
REPEAT = 256  # bytes that one repeat of a vector instruction covers
MAX_REPEATS = 255
MAX_TILE = 16320  # elements: 255 repeats of f32, so no instruction over a tile overflows its repeat count
SHORT_ROW = 248  # elements: up to here, a repeat can take one block from each of eight rows
UB_BYTES = 196608  # the Unified Buffer of one vector core
UB_USABLE = 188416  # the 8 KiB above this belong to the vendor's Select
BANK_PERIOD = 512  # addresses this far apart are in the same bank group
GM_LINE = 512  # kernel pointers are aligned to this, and copies are fastest on it
MAX_EXTENT = 2**62
MAX_ELEMENTS = 2**56  # of a tensor, so that offsets in bytes, or in bits, fit 64 bits
EVENT_IDS = 6  # for each pair of pipes; two more are reserved


def fractal_of(dtype: str) -> tuple[int, int]:
    """The rows and columns of one fractal of FRACTAL_NZ, as torch_npu stores it."""
    return 16, 32 if BYTES[dtype] == 1 else 16


@dataclass(frozen=True)
class Soc:
    vendor_name: str
    cores: int
    clock_mhz: int
    l2_mib: int

    @property
    def l2_bytes(self) -> int:
        return self.l2_mib << 20

    @property
    def cards(self) -> list[str]:
        """The chips that code for this one may run on: those with as many cores and as much L2."""
        alike = (soc for soc in SOCS.values() if (soc.cores, soc.l2_mib) == (self.cores, self.l2_mib))
        return [soc.vendor_name for soc in alike]


DEFAULT_SOC = "910b2"
SOCS = {
    soc.vendor_name.removeprefix("Ascend").lower(): soc
    for soc in (
        Soc("Ascend910B1", 48, 1850, 192),
        Soc("Ascend910B2", 48, 1800, 192),
        Soc("Ascend910B2C", 48, 1800, 192),
        Soc("Ascend910B3", 40, 1800, 192),
        Soc("Ascend910B4", 40, 1500, 96),
        Soc("Ascend910B4-1", 40, 1500, 168),
        Soc("Ascend910_9391", 48, 1850, 192),
        Soc("Ascend910_9392", 48, 1850, 192),
        Soc("Ascend910_9381", 48, 1800, 192),
        Soc("Ascend910_9382", 48, 1800, 192),
        Soc("Ascend910_9372", 40, 1800, 192),
        Soc("Ascend910_9362", 40, 1500, 168),
    )
}


def soc_name(name: str) -> str:
    """The key in `SOCS` for a name spelt our way or the vendor's."""
    key = name.lower().removeprefix("ascend")
    if key not in SOCS:
        raise AscError(f"unknown chip '{name}'; choose from {', '.join(SOCS)}")
    return key


def card_soc(name: str) -> str:
    """The key in `SOCS` for what `aclrtGetSocName` returns."""
    for key, soc in SOCS.items():
        if soc.vendor_name == name:
            return key
    raise AscError(f"the card is an {name}, and ascdsl compiles only for Atlas A2 and A3: {', '.join(SOCS)}")
