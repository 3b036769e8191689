"""The chips that we compile for. A pass asks `kernel.chip`, and never names one."""

from ascdsl.errors import AscError
from ascdsl.targets import atlas_a2
from ascdsl.targets.chip import Chip

DEFAULT_SOC = "910b2"
SOCS = {chip.vendor_name.removeprefix("Ascend").lower(): chip for chip in atlas_a2.CHIPS}


def soc_name(name: str) -> str:
    """The key in `SOCS` for a name spelt our way or the vendor's."""
    key = name.lower().removeprefix("ascend")
    if key not in SOCS:
        raise AscError(f"unknown chip '{name}'; choose from {', '.join(SOCS)}")
    return key


def card_soc(name: str) -> str:
    """The key in `SOCS` for what `aclrtGetSocName` returns."""
    for key, chip in SOCS.items():
        if chip.vendor_name == name:
            return key
    raise AscError(f"the card is an {name}, and ascdsl compiles only for Atlas A2 and A3: {', '.join(SOCS)}")


def cards_for(chip: Chip) -> list[str]:
    """The chips that code for this one may run on: those with as many cores and as much L2."""
    return [c.vendor_name for c in SOCS.values() if (c.cores, c.l2_mib) == (chip.cores, chip.l2_mib)]
