"""What the calibration's kernels share: pieces of vec IR, and a timing beside its estimate."""

from typing import NamedTuple

from ascdsl.dialects import flow
from ascdsl.dialects.module import from_text
from ascdsl.profile import Report, profile


class Figure(NamedTuple):
    name: str
    unit: str
    measured: float
    estimated: float

    @property
    def error(self) -> float:
        return self.estimated / self.measured - 1


def estimate(body: str, tensors: str = "", cores: int = 1, soc: str = "910b1") -> Report:
    task = f'flow.task (title="t", cores={cores}) {{ {body} }}'
    text = f'flow.kernel (title="k", soc="{soc}") {{ {tensors} {task} }}'
    return profile(flow.kernels(from_text(text))[0], {})


def tensor(name: str, elements: int, role: str = "in", dtype: str = "f16") -> str:
    return f'%{name} = flow.tensor : {dtype}[{elements}] (title="{name}", role="{role}")\n'


def buffer(name: str, dtype: str, size: int, address: int | str) -> str:
    return f"%{name} = vec.buffer : {dtype} (size={size}, address={address})\n"


def loop(trips: int | str, body: str, var: str = "i") -> str:
    return f'flow.for (var="{var}", stop={trips}) {{ {body} }}\n'


def pipelined(trips: int | str, slots: int, setup: str, load: str, compute: str, store: str) -> str:
    """A loop over tiles, with `slots` sets of buffers and the usual flags between the three steps."""

    def flag(op: str, event: str, slot: int | str = f"i % {slots}") -> str:
        return f'vec.{op} (event="{event}", id={slot})\n'

    def every_slot(op: str) -> str:
        return "".join(flag(op, event, slot) for event in ("V_MTE2", "MTE3_V") for slot in range(slots))

    trip = [
        *(setup, flag("wait", "V_MTE2"), load, flag("set", "MTE2_V")),
        *(
            flag("wait", "MTE2_V"),
            flag("wait", "MTE3_V"),
            compute,
            flag("set", "V_MTE2"),
            flag("set", "V_MTE3"),
        ),
        *(flag("wait", "V_MTE3"), store, flag("set", "MTE3_V")),
    ]
    return every_slot("set") + loop(trips, "\n".join(trip)) + every_slot("wait")
