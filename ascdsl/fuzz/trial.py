"""Runs one program on the backends, and turns a failure into a small one that a command reproduces."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from random import Random

from xdsl.dialects.builtin import ModuleOp

from ascdsl import diff
from ascdsl.api.settings import Settings
from ascdsl.api.variant import Variant
from ascdsl.backends import BACKENDS
from ascdsl.dialects.module import verify
from ascdsl.diff.report import defines
from ascdsl.diff.strides import awkward_strides
from ascdsl.diff.values import KINDS
from ascdsl.errors import AscError
from ascdsl.fuzz.case import Case, Sizes
from ascdsl.fuzz.generate import generate
from ascdsl.fuzz.shrink import shrink
from ascdsl.fuzz.sizes import reaching_other_tasks


@dataclass(frozen=True)
class Failure:
    seed: int
    backend: str
    message: str
    source: str
    options: tuple[str, ...]  # of `ascdsl diff`

    def command(self, file: str) -> str:
        return shlex.join(["ascdsl", "diff", file, *self.options])

    @property
    def symptom(self) -> str:
        """The message without what shrinking changes."""
        if "elements are wrong" in self.message:
            return "a wrong result"
        message = re.sub(r"^\S+:\d+:\d+: ", "", self.message.partition("\n")[0])
        return " ".join(re.findall(r"\b[a-zA-Z]{3,}\b", message)[:8])


def run_seed(seed: int, backends: Sequence[str], settings: Settings, shrinks: bool) -> Failure | None:
    trial = _Trial(generate(seed), seed, settings, backends[0])
    failure = trial.first_failure(backends, trial.every_run(backends))
    if failure is None or not shrinks:
        return failure
    smallest = failure

    def still_fails(case: Case) -> bool:
        nonlocal smallest
        again = _Trial(case, seed, settings, trial.backend)
        again.turn = trial.turn
        found = again.first_failure([trial.backend], iter([(case.sizes[0], trial.values)]))
        if found is None or found.symptom != smallest.symptom:
            return False
        smallest = found
        return True

    shrink(replace(trial.case, sizes=(trial.sizes,)), still_fails)
    return smallest


@lru_cache(maxsize=1)
def _compiled(source: str, settings: Settings, given: tuple[tuple[str, int | str], ...]) -> Variant:
    """Cached, because shrinking the sizes runs one text many times."""
    return settings.loads(source, "fuzzed.asc")["fuzzed"].specialised(dict(given))[0]


class _Trial:
    """One program, compiled once. `sizes`, `values` and `backend` are those of the run under way."""

    variant: Variant

    def __init__(self, case: Case, seed: int, settings: Settings, backend: str) -> None:
        self.case, self.seed = case, seed
        self.settings = replace(settings, cores=settings.cores or case.cores)
        self.sizes, self.values, self.backend = case.sizes[0], "normal", backend
        self.turn = seed  # which decides the strides

    def every_run(self, backends: Sequence[str]) -> Iterator[tuple[Sizes, str]]:
        random = Random(self.seed)
        yield from ((sizes, "domain") for sizes in self.case.sizes)
        yield from (
            (sizes, random.choice([kind for kind in KINDS if kind != "domain"]))
            for sizes in self.case.sizes[:2]
        )
        if any(BACKENDS[backend] == "vec" for backend in backends):
            verify(ModuleOp([self.variant.lowered().clone()]))
            for sizes in reaching_other_tasks(self.case, self.variant, random):
                yield sizes, random.choice(("domain", "domain", "normal", "ties", "special"))

    def first_failure(self, backends: Sequence[str], runs: Iterator[tuple[Sizes, str]]) -> Failure | None:
        numbers: dict[str, int | float] = {**self.case.numbers(self.sizes)}
        message = None
        fixed = self.case.compiled_in(self.sizes)
        try:
            self.variant = _compiled(
                self.case.source, self.settings, (*fixed.items(), *self.case.presence.items())
            )
            for run in runs:
                self.sizes, self.values = run
                numbers = self.variant.numbers(self.case.numbers(self.sizes))
                numbers |= awkward_strides(self.variant, numbers, self.turn)
                if message := self._compare(backends, numbers):
                    break
                self.turn += 1
        except AscError as error:
            message = str(error)
        except Exception as error:  # a crash is a finding too
            message = f"internal error: {type(error).__name__}: {error}"
        if message is None:
            return None
        options = [
            *self.settings.words(),
            *defines({**self.case.presence, **numbers}),
            "--values",
            self.values,
        ]
        options += ["--specialise", ",".join(fixed)] if fixed else []
        options += ["--seed", str(self.seed), "--backends", self.backend]
        return Failure(self.seed, self.backend, message, self.case.source, tuple(options))

    def _compare(self, backends: Sequence[str], numbers: dict[str, int | float]) -> str | None:
        expectation = diff.Expectation(diff.Case(self.variant, numbers, self.values, self.seed).call())
        for backend in backends:
            self.backend = backend
            if failure := expectation.run(backend, self.variant.runner(backend)).failure:
                return failure
        return None
