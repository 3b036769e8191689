"""Pack and Scatter. A list is a block that holds a length, and then that many elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ascdsl.backends.numpy.faults import Fault, on_chip
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import Array
from ascdsl.targets.instructions import LIST_START

UPDATES = {"SUM": np.add, "PROD": np.multiply, "MAX": np.maximum, "MIN": np.minimum}


def pack(values: Array, chosen: Array, length: Array) -> Array:
    """For each core, a list of the chosen values. Every bit past its end is set, as garbage's is."""
    lists = np.full((len(values), 1, LIST_START + values.shape[-1]), -1).astype(values.dtype)
    lists[..., :LIST_START] = length
    for core, (row, on) in enumerate(zip(values[:, 0], chosen[:, 0], strict=True)):
        lists[core, 0, LIST_START:][: np.count_nonzero(on)] = row[on]
    return lists


def scatter(step: Step, mode: str, target: Array, values: Array, offsets: Array) -> Array:
    result = target.copy()
    for core, at in enumerate(_offsets(step, offsets)):
        updates = values[core, 0, LIST_START:][: len(at)]
        if mode == "LAST":
            np.put(result[core, 0], at, updates)
        else:
            UPDATES[mode].at(result[core, 0], at, updates)
    return result


def scatter_garbage(step: Step, target: Array, values: Array, bad_offsets: Array, offsets: Array) -> Array:
    result = target.copy()
    for core, at in enumerate(_offsets(step, offsets)):
        if bad_offsets[core, 0, : LIST_START + len(at)].any():
            problem = f"writes where garbage in {on_chip(step.operands[-1])} says"
            raise Fault("garbage read", step, problem, member=core)
        result[core, 0, at[values[core, 0, LIST_START:][: len(at)] != 0]] = np.iinfo(result.dtype).max
    return result


def _offsets(step: Step, lists: Array) -> Iterator[Array]:
    target, _, source = step.operands
    for core, row in enumerate(lists[:, 0]):
        if (length := int(row[0])) > source.width - LIST_START:
            problem = f"finds a list of {length} in {on_chip(source)}, which is more than its count"
            raise Fault("out of bounds", step, problem, member=core)
        at = row[LIST_START:][:length].astype(np.intp)
        if at.max(initial=0) >= target.width:
            problem = f"writes element {at.max()} of {on_chip(target)}, outside that buffer"
            raise Fault("out of bounds", step, problem, member=core)
        yield at
