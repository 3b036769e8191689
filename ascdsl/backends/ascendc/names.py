"""The author's names and text in C++, where they must stay names and text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from ascdsl.backends.ascendc.helpers import HELPERS
from ascdsl.targets.instructions import INSTRUCTIONS

DEVICE, HOST = "ascdsl_device", "ascdsl_host"  # the namespaces

C_TYPES = {
    "f16": "half", "bf16": "bfloat16_t", "f32": "float", "i8": "int8_t", "u8": "uint8_t", "i16": "int16_t",
    "u16": "uint16_t", "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t", "bool": "uint8_t",
}  # fmt: skip

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
    co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typeid typename typeof union unsigned using
    virtual void volatile while xor xor_eq aicore aicpu half
"""
# Macros that do not look like one, of the C library and of the vendor's headers and compiler.
_MACROS = """
    I L_ctermid L_cuserid L_tmpnam P_tmpdir complex errno i386 linux math_errhandling sched_priority stderr
    stdin stdout unix Bin_N0 Bin_N1 Bin_N2 Bin_N3 DS LocalMem Mode_Zeroing_Type MsgTmpPos PK US block_idx
    block_num g_coreType l2_in_main l2_vaddr_base mem_mr_access_flags vnopxn
"""
# What the emitted code refers to, and the parameters that CANN 8.1's launch stubs add.
_OURS = """
    AscendC BinaryRepeatParams BrcbRepeatParams CacheMode CopyRepeatParams DataCopyExtParams DataCopyPad
    DataCopyPadExtParams GatherMaskParams GetBlockIdx GlobalTensor HardEvent LocalTensor MaskMode PipeBarrier
    ReduceOrder ResetMask RoundMode SetAtomicNone SetFlag SetMaskCount SetMaskNorm SetVectorMask ToBfloat16
    TransDataTo5HDParams UnaryRepeatParams WaitFlag ascdsl_device ascdsl_host core pipe pool problem stream t
    ub workspace workspace_bytes MrgSort4Info MrgSortSrcList l1 l0a l0b l0c pool_A1 pool_A2 pool_B2 pool_CO1
    CrossCoreSetFlag CrossCoreWaitFlag DataCopy DataCopyParams InitConstValue InitConstValueParams LoadData
    LoadData2DParams LoadData2dTransposeParams LoadDataWithTranspose Nd2NzParams SetHF32Mode SyncAll TBuf
    TPipe TPosition
    blockDim dumpAddr ffts_addr hold numBlocks overflow_status workspace_param workspace_usr
"""
_RESERVED = {*f"{_KEYWORDS} {_MACROS} {_OURS}".split(), *HELPERS, *INSTRUCTIONS}
# Capitals may be anybody's macro, `_t` a type, and the prefixes belong to CANN and POSIX.
_SUSPECT = re.compile(r"(?=...)(?!.*_[a-z]{2})[A-Z]_?[A-Z0-9].*|.*_t|(SYS|asc|sa|si|st|sigev)_.*")


def words(text: str) -> str:
    """Letters and digits joined by single underscores, starting with a letter."""
    joined = "_".join(re.findall("[A-Za-z0-9]+", text))
    return joined if joined[:1].isalpha() else "v" + joined


@cache
def _safe(hint: str) -> tuple[str, str]:
    """What to put a number after, and the name without one."""
    stem = words(hint)
    if _SUSPECT.fullmatch(stem):
        stem += "_v"
    return stem, stem + "_" * (stem in _RESERVED)


class Names:
    """The identifiers that are taken in a C++ scope and in those around it."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._numbers: dict[str, int] = {}  # the last that each stem was given
        # These two are shared with the scopes inside.
        self._anywhere, self._outermost = set(self.taken), set[str]()

    def inner(self) -> Names:
        names = Names(self.taken)
        names._numbers, names._anywhere, names._outermost = (
            dict(self._numbers),
            self._anywhere,
            self._outermost,
        )
        return names

    def new(self, hint: str) -> str:
        """An unused identifier, as close to the hint as is safe."""
        stem, name = _safe(hint)
        while name in self.taken or name in self._outermost:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}_{self._numbers[stem]}"
        self.taken.add(name)
        self._anywhere.add(name)
        return name

    def outermost(self, hint: str) -> str:
        """One that no scope has had, and that none will have."""
        name = Names(self._anywhere).new(hint)
        self._anywhere.add(name)
        self._outermost.add(name)
        return name


def comment(text: str) -> str:
    """One `//` line that can neither swallow the next nor end a block comment around it."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return ("// " + text.replace("*/", "* /").replace("??/", "?? /")).rstrip("\\ ")


def string(text: str) -> str:
    """A string literal of plain ASCII."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
