"""Builds an emitted file for aarch64 against the stub header in this folder, and traces core 0 under qemu."""

import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from ascdsl.api.variant import Variant
from ascdsl.backends import ascendc
from ascdsl.backends.ascendc.interface import interfaces
from ascdsl.backends.program import Numbers

COMPILER, DISASSEMBLER, EMULATOR = "aarch64-linux-gnu-g++", "aarch64-linux-gnu-objdump", "qemu-aarch64"
INSTRUCTION_BYTES, LINE_BYTES = 4, 128
# A core's scalar unit has no SIMD, and no C library to call.
FLAGS = "-std=c++17 -O2 -static -w -fno-tree-vectorize -fno-tree-loop-distribute-patterns -fno-ipa-icf"
HERE = Path(__file__).parent
INCLUDES = (HERE, HERE.parent.parent / "ascdsl/backends/ascendc/runtime")  # the second for acl/acl.h
LOAD = re.compile(r"^ *(\w+):\s+hint\s+#0x70$", re.M)
MAIN = """
#include "acl/acl.h"
extern "C" const char* aclrtGetSocName() { return nullptr; }
extern "C" aclError aclrtGetLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }
int main()
{
    void* const memory = reinterpret_cast<void*>(1ULL << 40);  // never touched
    auto* volatile launch = %s;  // so that the extents are not constants
    const char* problem = launch(%s, memory, nullptr);
    return problem != nullptr && fputs(problem, stderr) != EOF;
}
"""


@dataclass(frozen=True)
class Entry:
    code_bytes: int
    argument_bytes: int


@dataclass
class Launch:
    """What core 0 ran of one entry."""

    entry: Entry
    addresses: set[int] = field(default_factory=set)
    instructions: int = 0
    before_first_load: int = 0  # or 0 if it loads nothing

    @property
    def executed_bytes(self) -> int:
        return INSTRUCTION_BYTES * len(self.addresses)

    @property
    def lines(self) -> int:
        return len({address // LINE_BYTES for address in self.addresses})


@dataclass(frozen=True)
class Measurement:
    source_lines: int
    entries: list[Entry]  # all of the file's
    launches: list[Launch]


def missing_tools() -> list[str]:
    return [tool for tool in (COMPILER, DISASSEMBLER, EMULATOR) if not shutil.which(tool)]


def measure(variant: Variant, numbers: Numbers) -> Measurement:
    kernel = variant.lowered()
    source, (interface,) = ascendc.emit([kernel]), interfaces([kernel])
    arguments = (repr(numbers[a.title]) if a in interface.numbers else "memory" for a in interface.arguments)
    with TemporaryDirectory() as folder:
        program, log = Path(folder, "kernel"), Path(folder, "trace")
        text = source + MAIN % (interface.launch, ", ".join(arguments))
        _run(
            COMPILER,
            *FLAGS.split(),
            *(f"-I{path}" for path in INCLUDES),
            "-xc++",
            "-",
            "-o",
            program,
            text=text,
        )
        symbols = re.findall(r"^(\w+) .* F entries\s+(\w+)", _run(DISASSEMBLER, "-t", program), re.M)
        sizes = {int(address, 16): int(size, 16) for address, size in symbols}
        code = _run(DISASSEMBLER, "-d", "--no-show-raw-insn", "-j", "entries", program)
        if call := re.search(r"\sbl\s.*<(.*)>", code):
            raise RuntimeError(f"an entry of {variant} calls {call[1]}, which would not be counted")
        loads = {int(address, 16) for address in LOAD.findall(code)}
        ranges = ",".join(f"{address:#x}+{size:#x}" for address, size in sizes.items())
        listing = _run(
            EMULATOR, _one_at_a_time(), "-d", "exec,nochain", "-dfilter", ranges, "-D", log, program
        )
        listed = {int(line.split()[0], 16): int(line.split()[1]) for line in listing.splitlines()}
        entries = {address: Entry(sizes[address], count) for address, count in listed.items()}
        return Measurement(source.count("\n"), list(entries.values()), _launches(log, entries, loads))


def _launches(log: Path, entries: dict[int, Entry], loads: set[int]) -> list[Launch]:
    launches: list[Launch] = []
    with log.open() as trace:
        for line in trace:  # Trace 0: host address [flags/guest address/...]
            address = int(line.split("/")[1], 16)
            if address in entries:
                launches.append(Launch(entries[address]))
            launch = launches[-1]
            if address in loads and not launch.before_first_load:
                launch.before_first_load = launch.instructions
            launch.addresses.add(address)
            launch.instructions += 1
    return launches


def _one_at_a_time() -> str:
    """The option that logs each instruction. qemu 8.1 renamed it."""
    return "-one-insn-per-tb" if "-one-insn-per-tb" in _run(EMULATOR, "-h") else "-singlestep"


def _run(*command: object, text: str | None = None) -> str:
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[:4000]}")
    return done.stdout
