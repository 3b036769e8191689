"""Refusing work that this machine's memory cannot hold, before the work starts."""

import os
import re
import resource
from contextlib import suppress
from pathlib import Path

from ascdsl.errors import AscError

_SMALL = 16 << 20  # not worth a look at the system's files
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: int, what: str) -> None:
    """Raise AscError unless `size` more bytes can be had."""
    if size > _SMALL and size > (free := available_bytes()):
        raise AscError(
            f"{what} needs about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free"
        )


def available_bytes() -> int:
    """The least that the machine, the container and `ulimit -v` leave to this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if free := _linux_figure("/proc/meminfo", "MemAvailable"):
        limits.append(free)
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()) - _linux_figure("/proc/self/status", "VmRSS"))
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(addresses - _linux_figure("/proc/self/status", "VmSize"))
    return max(0, min(limits))


def _linux_figure(file: str, name: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+) kB", Path(file).read_text()):
            return int(found[1]) << 10
    return 0
