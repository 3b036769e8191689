"""What an estimate assumes where the published timings leave most doubt.

Every other figure of the model is the chip's own, in `targets/costs.py`.
"""

from dataclasses import dataclass

from ascdsl.targets.costs import Costs


@dataclass(frozen=True)
class Assumptions:
    cold_start_factor: float = 1
    least_cold_start_us_per_core: float = 0  # however little code there is
    every_write_reaches_hbm: bool = False

    def cold_start_us(self, costs: Costs, lines: float, cores: int) -> float:
        by_code = self.cold_start_factor * costs.cold_start_us(lines, cores)
        return max(by_code, self.least_cold_start_us_per_core * cores)


USUAL = Assumptions()
# With this factor, no timing of the vendor's SwiGlu is 5% above its estimate. The least cold start is what
# the vendor's tiny Adds and Casts take inside model runs.
PESSIMISTIC = Assumptions(
    cold_start_factor=1.4, least_cold_start_us_per_core=0.08, every_write_reaches_hbm=True
)
