"""Runs one program on the backends, and turns a failure into a small one that a command reproduces."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascdsl import diff
from ascdsl.cli.options import Settings
from ascdsl.diff.report import defines
from ascdsl.diff.values import KINDS
from ascdsl.errors import AscError
from ascdsl.fuzz.case import Case
from ascdsl.fuzz.generate import generate
from ascdsl.fuzz.shrink import shrink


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


@dataclass(frozen=True)
class Trial:
    backends: Sequence[str]
    settings: Settings
    shrinks: bool = True

    def __call__(self, seed: int) -> Failure | None:
        """The program of this seed. Each set of its sizes runs with ordinary values, and one more kind."""
        case = generate(seed)
        runs = [(sizes, "normal") for sizes in case.sizes]
        runs += [
            (sizes, KINDS[1 + (seed + turn) % (len(KINDS) - 1)]) for turn, sizes in enumerate(case.sizes[:2])
        ]
        found = self._first_failure(
            seed, [(replace(case, sizes=(s,)), kind) for s, kind in runs], self.backends
        )
        if found is None or not self.shrinks:
            return found and found[0]
        failure, case, kind = found
        smallest = [failure]

        def still_fails(candidate: Case) -> bool:
            again = self._first_failure(seed, [(candidate, kind)], [failure.backend])
            if again and again[0].symptom == failure.symptom:
                smallest.append(again[0])
                return True
            return False

        shrink(case, still_fails)
        return smallest[-1]

    def _first_failure(
        self, seed: int, runs: Sequence[tuple[Case, str]], backends: Sequence[str]
    ) -> tuple[Failure, Case, str] | None:
        """All the runs are of one program, so it is compiled once."""
        first, variant = runs[0][0], None
        settings = replace(self.settings, cores=self.settings.cores or first.cores)
        for backend in backends:
            for case, kind in runs:
                numbers: dict[str, int | float] = {**case.numbers(case.sizes[0])}
                try:
                    variant = variant or settings.loads(first.source, "fuzzed.asc")["fuzzed"].variant({})
                    numbers = variant.numbers(numbers)
                    message = diff.check(diff.Case(variant, numbers, kind, seed).call(), [backend])[0].failure
                except AscError as error:
                    message = str(error)
                except Exception as error:  # a crash is a finding too
                    message = f"internal error: {type(error).__name__}: {error}"
                if message is not None:
                    options = [
                        *settings.words(),
                        *defines({**numbers}),
                        "--values",
                        kind,
                        "--seed",
                        str(seed),
                    ]
                    return (
                        Failure(seed, backend, message, case.source, (*options, "--backends", backend)),
                        case,
                        kind,
                    )
        return None
