"""What an estimate assumes where the published timings leave most doubt.

Every other figure of the model is the chip's own, in `targets/costs.py`.
"""

from dataclasses import dataclass

from ascdsl.targets.costs import Costs


@dataclass(frozen=True)
class Assumptions:
    launch_us_per_core: float | None = None  # None for the chip's figure
    every_write_reaches_hbm: bool = False

    def us_per_core(self, costs: Costs) -> float:
        return costs.launch_us_per_core if self.launch_us_per_core is None else self.launch_us_per_core

    def launch_us(self, costs: Costs, cores: int) -> float:
        return costs.launch_us + self.us_per_core(costs) * cores


USUAL = Assumptions()
PESSIMISTIC = Assumptions(launch_us_per_core=0.12, every_write_reaches_hbm=True)
