"""Moves the data of a group of cube cores, and follows the garbage in it.

Beside each core's memory lies a second one, whose bytes are set where the first holds something real. Loads
move both alike. So all padding is garbage until something writes it, and Mmad spreads that as it would NaN.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ascdsl.backends.access import Operand
from ascdsl.backends.cube_access import CUBE_BYTES, SUM_LINE, fields_of, fractals
from ascdsl.backends.numpy.faults import Fault, in_memory
from ascdsl.backends.numpy.lanes import POISON, opaque, strided
from ascdsl.backends.numpy.machine import memory_bursts
from ascdsl.backends.numpy.stream import Group, Step
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dialects import cube, flow
from ascdsl.dialects.base import dtype_of
from ascdsl.dtypes import BYTES
from ascdsl.targets.atlas_a2 import BLOCK, SQUARE

_REAL = 0xFF
_BYTE = np.dtype(np.uint8)


class CubeMachine:
    def __init__(
        self, group: Group, memory: Mapping[flow.Tensor, Array], spoilt: dict[flow.Tensor, Array]
    ) -> None:
        self.group, self.memory, self.spoilt = group, memory, spoilt  # as for `Machine` and `Shadow`
        self.cores = len(group.arguments)
        self.chip = np.zeros((2 * self.cores, CUBE_BYTES), np.uint8)  # every core's data, then what is real

    def run(self, positions: range) -> None:
        for position in positions:
            step = self.group.steps[position]
            if step.operands or step.reach:
                self._execute(step, [arguments[position] for arguments in self.group.arguments.values()])

    def _execute(self, step: Step, offsets: Sequence[int]) -> None:
        op, operands = step.op, step.operands
        match op:
            case cube.Nd2Nz() | cube.LoadStrips():
                self._load(step, offsets)
            case cube.Fill():
                target, dtype = self._bytes(operands[0]), NUMPY_TYPES[dtype_of(op.destination)]
                target[: self.cores].view(dtype)[...] = isinstance(op, cube.Ones)
                target[self.cores :] = _REAL
            case cube.LoadData2D():
                self._bytes(operands[0])[...] = self._bytes(operands[1])
            case cube.LoadDataWithTranspose():
                squares = self._bytes(operands[2]).reshape(len(self.chip), -1, BLOCK, BLOCK)
                halves = squares.swapaxes(2, 3).reshape(*squares.shape[:2], 2, -1)
                self._bytes(operands[0])[...], self._bytes(operands[1])[...] = np.moveaxis(halves, 2, 0)
            case cube.LoadData3D():
                self._load_3d(op, *operands)
            case cube.Mmad():
                self._multiply(step, op)
            case cube.Fixpipe():
                self._store(step, op, offsets)
            case flow.Read():
                if (bad := self._garbage_in(step, offsets)).any():
                    problem = "reads garbage in the workspace"
                    raise Fault("garbage read", step, problem, member=int(bad.any(axis=(1, 2)).argmax()))

    def _bytes(self, operand: Operand) -> Array:
        shape, strides = (operand.repeats, operand.width), (operand.repeat_stride, 1)
        return strided(self.chip, _BYTE, operand.start, shape, strides)

    def _garbage_in(self, step: Step, offsets: Sequence[int]) -> Array:
        assert step.reach
        if (shadow := self.spoilt.get(step.reach.tensor)) is None:
            return np.zeros((1, 1, 1), np.uint8)
        return _bursts(shadow, step, offsets)

    def _load(self, step: Step, offsets: Sequence[int]) -> None:
        assert step.reach
        target, reach = self._bytes(step.operands[0]), step.reach
        rows = np.zeros((len(self.chip), reach.bursts, reach.length + -reach.length % BLOCK), np.uint8)
        rows[: self.cores, :, : reach.length] = _bursts(self.memory[reach.tensor], step, offsets)
        rows[self.cores :] = _REAL
        if reach.tensor in self.spoilt:
            rows[self.cores :, :, : reach.length] = ~self._garbage_in(step, offsets)
        blocks = rows.view(opaque(BLOCK))
        target.view(blocks.dtype)[...] = blocks.swapaxes(1, 2) if isinstance(step.op, cube.Nd2Nz) else blocks

    def _load_3d(self, op: cube.LoadData3D, target: Operand, source: Operand) -> None:
        both, item = len(self.chip), BYTES[dtype_of(op.source)]
        if not op.transpose and cube.memory_of(op.destination) == "L0A":
            tiles = self._bytes(source).view(opaque(SQUARE * BLOCK)).swapaxes(1, 2)
        else:
            strips = self._bytes(source).view(f"u{item}").reshape(both, source.repeats, -1, BLOCK // item)
            turned = strips.swapaxes(2, 3).reshape(
                both, -1, SQUARE, strips.shape[2] * item // BLOCK, BLOCK // item
            )
            tiles = turned.transpose((0, 1, 3, 2, 4) if op.transpose else (0, 3, 1, 2, 4))
        self._bytes(target)[:, 0] = np.ascontiguousarray(tiles).reshape(both, -1).view(np.uint8)

    def _multiply(self, step: Step, op: cube.Mmad) -> None:
        """The products are exact, and each call rounds once, when it adds them to the sums."""
        fields, cores = fields_of(op, step.values), self.cores
        m, n, k, _ = fractals(op, fields["m"], fields["n"], fields["k"])
        sums, left, right = map(self._bytes, step.operands)
        lines = (  # for each row of the one and each column of the other, its bytes along k
            left.reshape(-1, m, k, SQUARE, BLOCK).swapaxes(2, 3).reshape(-1, m * SQUARE, k * BLOCK),
            right.reshape(-1, k, n * SQUARE, BLOCK).swapaxes(1, 2).reshape(-1, n * SQUARE, k * BLOCK),
        )
        used, dtype = fields["k"] * BYTES[dtype_of(op.left)], NUMPY_TYPES[dtype_of(op.left)]
        # The chip may sum the padding after k too, so that must be zero.
        is_real = [
            (each[cores:].min(axis=2) == _REAL) & ~each[:cores, :, used:].any(axis=2) for each in lines
        ]
        a, b = (each[:cores, :, :used].view(dtype).astype(np.float64) for each in lines)
        totals = sums.view(NUMPY_TYPES[dtype_of(op.sums)]).reshape(-1, n, m * SQUARE, SQUARE)
        products = (a @ b.swapaxes(1, 2)).reshape(cores, -1, n, SQUARE).swapaxes(1, 2)
        if not fields["restart"]:
            products += totals[:cores]
        totals[:cores] = products if totals.dtype.kind == "f" else products.clip(-(2**31), 2**31 - 1)
        real = -(is_real[0][:, None, :, None] & is_real[1].reshape(cores, n, 1, SQUARE)).astype(np.int32)
        known = totals[cores:].view(np.int32)
        known[...] = real if fields["restart"] else known & real

    def _store(self, step: Step, op: cube.Fixpipe, offsets: Sequence[int]) -> None:
        reach, (source,) = step.reach, step.operands
        assert reach
        lines = self._bytes(source).view(opaque(SUM_LINE)).swapaxes(1, 2)
        sums = np.ascontiguousarray(lines).view(np.int32)[..., : step.number(op.columns)]
        values = sums[: self.cores].view(NUMPY_TYPES[dtype_of(op.source)])
        bursts = values.astype(NUMPY_TYPES[dtype_of(op.destination)]).view(opaque(reach.length))
        bad = sums[self.cores :] != -1
        if bad.any() and reach.tensor.role != "workspace":
            core, row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
            start = (offsets[core] + column) * reach.item + row * reach.pitch
            where = in_memory(reach.tensor, range(start, start + reach.item))
            problem = f"writes {where} from sums of padding, or of bytes that nothing has written"
            raise Fault("garbage in an output", step, problem, member=core)
        if bad.any() and reach.tensor not in self.spoilt:
            self.spoilt[reach.tensor] = np.zeros(len(self.memory[reach.tensor]), np.uint8)
        for core, at in enumerate(offsets):
            memory_bursts(self.memory[reach.tensor], step, at)[...] = bursts[core, :, 0]
            if reach.tensor in self.spoilt:
                garbage = np.repeat(bad[core], reach.item, axis=1) * np.uint8(POISON)
                memory_bursts(self.spoilt[reach.tensor], step, at)[...] = garbage.view(bursts.dtype)[:, 0]


def _bursts(memory: Array, step: Step, offsets: Sequence[int]) -> Array:
    return np.stack([memory_bursts(memory, step, at) for at in offsets])[..., None].view(np.uint8)
