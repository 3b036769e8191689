"""The time that a task is estimated to take, as host code. The tiling function chooses everything by it.

A core is as slow as its busiest pipe, the chip is no faster than its memory, and each core takes time to
launch. The profiler, which judges the choices, shares nothing with these formulas but the chip's figures.
"""

from dataclasses import dataclass

from ascdsl.analysis.effort import Effort
from ascdsl.dialects import flow
from ascdsl.symbolic.expr import Int, call, maximum, minimum, real
from ascdsl.symbolic.reals import Formula, as_real, largest


@dataclass(frozen=True)
class Cost:
    kernel: flow.Kernel
    effort: Effort

    @property
    def memory_us(self) -> Formula:
        return as_real(self.effort.traffic) / self.kernel.chip.costs.hbm_rate

    @property
    def pipes_us(self) -> list[Formula]:
        """The work of the vector, load and store pipes, were one core to do it all."""
        effort, chip = self.effort, self.kernel.chip
        return [
            as_real(effort.cycles) / chip.clock_mhz,
            as_real(effort.loaded) / chip.costs.load_rate,
            as_real(effort.stored) / chip.costs.store_rate,
        ]

    @property
    def work_us(self) -> Formula:
        return largest(*self.pipes_us)

    def core_us(self, cores: Int, rounds: Int) -> Formula:
        """One tile goes through all three pipes, and each further one waits for the slowest of them."""
        effort, chip = self.effort, self.kernel.chip
        latencies = (
            as_real(effort.tile_cycles) / chip.clock_mhz,
            Formula(real(chip.costs.load_latency_us)),
            as_real(effort.stores) * chip.costs.store_latency_us,
        )
        vector, load, store = (
            work / as_real(cores * rounds) + fixed
            for work, fixed in zip(self.pipes_us, latencies, strict=True)
        )
        return vector + load + store + largest(vector, load, store) * as_real(rounds - 1)

    def task_us(self, cores: Int, slowest_core: Formula) -> Formula:
        return (
            largest(slowest_core, self.memory_us) + as_real(cores) * self.kernel.chip.costs.launch_us_per_core
        )


def cores_for(kernel: flow.Kernel, work: Formula) -> Int:
    """One more would take longer to launch than it saves."""
    best = call("to_int", call("fsqrt", (work / kernel.chip.costs.launch_us_per_core).value))
    return maximum(minimum(best, kernel.max_cores), 1)
