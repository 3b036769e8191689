"""Sort32 and MrgSort. A record is an f32 key and then a 32-bit payload, and the largest key comes first."""

import numpy as np

from ascdsl.backends.numpy.faults import Fault, on_chip
from ascdsl.backends.numpy.stream import Step
from ascdsl.backends.runner import Array
from ascdsl.dtypes import F32_MIN_NORMAL
from ascdsl.targets.instructions import RECORD


def sort_runs(step: Step, keys: Array, payloads: Array) -> Array:
    _check_keys(step, 1, keys)
    return _in_order(np.stack([keys, payloads.view(keys.dtype)], axis=-1))


def merge(step: Step, *lists: Array) -> Array:
    for number, each in enumerate(lists, 1):
        _check_keys(step, number, keys := each[..., ::RECORD])
        _refuse(step, number, keys[..., :-1] < keys[..., 1:], "unsorted list", "whose keys do not descend")
    return _in_order(np.concatenate(lists, axis=-1).reshape(len(lists[0]), 1, -1, RECORD))


def garbage(*sources: Array) -> Array:
    """For each repeat, whether any of its records may be garbage: one bad key can move them all."""
    return np.asarray(np.concatenate(sources, axis=-1).any(axis=-1, keepdims=True))


def _in_order(records: Array) -> Array:
    order = np.argsort(-records[..., :1], axis=-2, kind="stable")
    return np.take_along_axis(records, order, axis=-2).reshape(*records.shape[:2], -1)


def _check_keys(step: Step, number: int, keys: Array) -> None:
    is_safe = (np.abs(keys) >= F32_MIN_NORMAL) | (keys.view(np.uint32) == 0)
    why = "which holds NaN, -0 or a subnormal number, whose order is not confirmed"
    _refuse(step, number, ~is_safe, "unsafe key", why)


def _refuse(step: Step, number: int, wrong: Array, kind: str, why: str) -> None:
    if wrong.any():
        core = int(wrong.any(axis=(1, 2)).argmax())
        raise Fault(kind, step, f"reads {on_chip(step.operands[number])}, {why}", member=core)
