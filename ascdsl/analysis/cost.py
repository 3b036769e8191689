"""The time that a task is estimated to take, as functions that the tiling function chooses everything by.

A core is as slow as its busiest pipe, the chip is no faster than its memory, and each core takes time to
start. The profiler, which judges the choices, shares nothing with these formulas but the chip's figures.
"""

from collections.abc import Callable
from inspect import signature
from typing import NamedTuple

from ascdsl.dialects import flow
from ascdsl.symbolic.expr import Int, call, ceildiv, either, maximum, minimum, real, select, symbol
from ascdsl.symbolic.reals import Formula, as_real, largest, smallest

ROUNDS_TO_OVERLAP = 3  # tiles on a core, for a load, arithmetic and a store to run at once
MOST_EXTRA_ROUNDS = 64
ALL_CORES_FROM_US = 40.0  # a launch on fewer cores saves too little beside this much memory time
FILL_US = 1.0  # the first load and the last store of a launch overlap nothing


class Work(NamedTuple):
    """All of a task's, were one core to do it."""

    cycles: Int  # of the vector pipe
    loaded: Int  # bytes
    stored: Int


def estimate_us(work: Work, missed: Int, code_lines: int, shares: Int) -> Formula:
    return Formula(call("estimate_us", *work, missed, code_lines, shares))


def best_cores(work: Work, missed: Int, code_lines: int, tile_cycles: Int, tiles: Int) -> Int:
    return call("best_cores", *work, missed, code_lines, tile_cycles, tiles)


def best_rounds(work: Work, tile_cycles: Int, tiles: Int, cores: Int) -> Int:
    return call("best_rounds", *work, tile_cycles, tiles, cores)


def cores_for(work: Work, code_lines: int) -> Int:
    return call("cores_for", *work, code_lines)


def best_chunks(work: Work, rows: Int, cores: Int) -> Int:
    return call("best_chunks", *work, rows, cores)


class Functions:
    """The definitions of the functions above, and of those that they call, for one kernel's chip."""

    def __init__(self, kernel: flow.Kernel, fresh: Callable[[str], str]) -> None:
        self.chip, self.costs, self.most_cores = kernel.chip, kernel.chip.costs, kernel.max_cores
        self.fresh, self.open = fresh, list[flow.Define]()
        self.definitions = [
            self._define(function)
            for function in (
                self.busiest_pipe_us,
                self.memory_us,
                self.start_us,
                self.cores_for,
                self.estimate_us,
                self.core_us,
                self.best_cores,
                self.best_rounds,
                self.best_chunks,
            )
        ]

    def _define(self, function: Callable[..., Int | Formula]) -> flow.Define:
        """Its name, parameters and docstring are those of the Python function."""
        names = tuple(signature(function).parameters)
        self.open.append(op := flow.Define(title=function.__name__, parameters=names, value=0))
        result = function(*map(symbol, names))
        op.value, op.about = result.value if isinstance(result, Formula) else result, function.__doc__ or ""
        return self.open.pop()

    def _let(self, name: str, value: Int) -> Int:
        self.open[-1].body.add_op(op := flow.Let(var=self.fresh(name), value=value))
        return symbol(op.var)

    def _time(self, name: str, time: Formula) -> Formula:
        return Formula(self._let(name, time.value))

    def _local(self, function: Callable[..., Formula]) -> Callable[..., Formula]:
        self.open[-1].body.add_op(self._define(function))
        return lambda *args: _us(function.__name__, *args)

    def _largest(self, name: str, low: Int, high: Int, holds: Callable[[Int], Int]) -> Int:
        var = self.fresh(name)
        self.open[-1].body.add_op(flow.Largest(var=var, low=low, high=high, condition=holds(symbol(var))))
        return symbol(var)

    def _pipes_us(self, cycles: Int, loaded: Int, stored: Int) -> list[Formula]:
        rates = (self.chip.clock_mhz, self.costs.load_rate, self.costs.store_rate)
        return [as_real(amount) / rate for amount, rate in zip((cycles, loaded, stored), rates, strict=True)]

    def _us_per_core(self, code_lines: Int) -> Formula:
        return as_real(code_lines) * self.costs.cold_line_us_per_core + self.costs.launch_us_per_core

    def busiest_pipe_us(self, cycles: Int, loaded: Int, stored: Int) -> Formula:
        """Were one core to run all these vector cycles, and copy all these bytes."""
        return largest(*self._pipes_us(cycles, loaded, stored))

    def memory_us(self, missed: Int, stored: Int) -> Formula:
        """Stored bytes reach HBM as the loads that miss L2 push them out."""
        spilled = smallest(as_real(missed) / self.costs.spill_bytes, as_real(1)) * as_real(stored)
        return (as_real(missed) + spilled) / self.costs.hbm_rate

    def start_us(self, code_lines: Int, cores: Int) -> Formula:
        """Starting the cores, each of which must fetch the code that it runs."""
        return self._us_per_core(code_lines) * as_real(cores) + as_real(code_lines) * self.costs.cold_line_us

    def cores_for(self, cycles: Int, loaded: Int, stored: Int, code_lines: Int) -> Int:
        """One more would take longer to start than it saves."""
        ratio = _us("busiest_pipe_us", cycles, loaded, stored) / self._us_per_core(code_lines)
        return maximum(minimum(call("to_int", call("fsqrt", ratio.value)), self.most_cores), 1)

    def estimate_us(
        self, cycles: Int, loaded: Int, stored: Int, missed: Int, code_lines: Int, shares: Int
    ) -> Formula:
        """A variant's time, where its work comes in so many shares that cannot be divided further."""
        cores = self._let(
            "used_cores", minimum(shares, call("cores_for", cycles, loaded, stored, code_lines))
        )
        share_us = self._time("share_us", _us("busiest_pipe_us", cycles, loaded, stored) / as_real(shares))
        slowest = share_us * as_real(ceildiv(shares, cores))
        return largest(slowest, _us("memory_us", missed, stored)) + _us("start_us", code_lines, cores)

    def core_us(
        self, cycles: Int, loaded: Int, stored: Int, tile_cycles: Int, cores: Int, rounds: Int
    ) -> Formula:
        """A core's first tile goes through all three pipes, and each further one waits for the slowest."""
        latencies = (
            as_real(tile_cycles) / self.chip.clock_mhz,
            Formula(real(self.costs.load_latency_us)),
            Formula(real(self.costs.store_latency_us)),
        )
        vector, load, store = (
            self._time(name, time / as_real(cores * rounds) + latency)
            for name, time, latency in zip(
                ("vector_us", "load_us", "store_us"),
                self._pipes_us(cycles, loaded, stored),
                latencies,
                strict=True,
            )
        )
        return vector + load + store + largest(vector, load, store) * as_real(rounds - 1)

    def best_cores(
        self,
        cycles: Int,
        loaded: Int,
        stored: Int,
        missed: Int,
        code_lines: Int,
        tile_cycles: Int,
        tiles: Int,
    ) -> Int:
        """Rounding makes the time uneven from one count to the next, so it compares counts further apart."""
        work = (cycles, loaded, stored, tile_cycles)
        memory = self._time("chip_us", _us("memory_us", missed, stored))

        @self._local
        def time_on(cores: Int) -> Formula:
            rounds = self._let("fewest_rounds", ceildiv(tiles, cores))
            times = (_us("core_us", *work, cores, n) for n in (rounds, maximum(rounds, ROUNDS_TO_OVERLAP)))
            return largest(smallest(*times), memory) + _us("start_us", code_lines, cores)

        def pays(n: Int) -> Int:
            return either(
                Formula(real(ALL_CORES_FROM_US)).below(memory),
                time_on(n + n // 8).below(time_on(n - 1 - n // 8)),
            )

        return self._largest("count", 1, self.most_cores, pays)

    def best_rounds(
        self, cycles: Int, loaded: Int, stored: Int, tile_cycles: Int, tiles: Int, cores: Int
    ) -> Int:
        """How many tiles each core takes. More of them overlap their pipes sooner, but each has a cost."""
        task, fewest = (
            (cycles, loaded, stored, tile_cycles, cores),
            self._let("fewest", ceildiv(tiles, cores)),
        )
        return self._largest(
            "count",
            fewest,
            fewest + MOST_EXTRA_ROUNDS,
            lambda n: _us("core_us", *task, n).below(_us("core_us", *task, n - 1)),
        )

    def best_chunks(self, cycles: Int, loaded: Int, stored: Int, rows: Int, cores: Int) -> Int:
        """Into how many chunks each row is cut. More leave fewer cores idle, but each has a cost."""
        work = self._time("reading_us", _us("busiest_pipe_us", cycles, loaded, stored))

        @self._local
        def time_of(chunks: Int) -> Formula:
            return (work / as_real(chunks * rows) + FILL_US / 2) * as_real(ceildiv(chunks * rows, cores))

        best = self._let("for_1_round", maximum(cores // rows, 1))
        for rounds in (2, 3, 5):
            more = self._let(f"for_{rounds}_rounds", maximum(rounds * cores // rows, 1))
            best = self._let(f"best_up_to_{rounds}", select(time_of(more).below(time_of(best)), more, best))
        return best


def _us(function: str, *args: Int) -> Formula:
    return Formula(call(function, *args))
