"""Running many cases, and what `ascdsl diff` prints about them."""

import shlex
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import click

from ascdsl.api.call import Call
from ascdsl.api.values import Value, show_value
from ascdsl.api.variant import EXTENTS, Variant
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.diff.blame import blame
from ascdsl.diff.compare import Outcome, check
from ascdsl.diff.values import Case

_QUIET_SECONDS = 5  # between lines of progress, when they cannot overwrite each other
_HEADINGS: tuple[str, ...] = ("kernel", "type", "backend", "cases", "worst error", "at shape")


Row = tuple[str, ...]


@dataclass
class Summary:
    """What came of one variant's cases."""

    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    cases: int = 0


@dataclass
class Session:
    """Prints each variant's rows when it is done, and the failures last."""

    variants: Sequence[Variant]
    backends: Sequence[str]
    command: Sequence[str]  # its words up to the choice of kernel
    sanitize: bool = False
    every_case: bool = False
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        names = [_HEADINGS, *((v.ir.title, _types(v), name) for v in self.variants for name in self.backends)]
        self._widths = [max(len(row[column]) for row in names) for column in range(3)]
        self._last_output = time.monotonic()
        self._cases = 0

    def sweep(self, variant: Variant, make_cases: Callable[[], list[Case]]) -> Summary:
        self.progress(variant, "compiling")
        cases = make_cases()
        summary = self.run(variant, cases)
        if self.every_case:
            tiling = TilingFunction(variant.lowered())
            reached = {run.task for case in cases for run in tiling(case.numbers).runs}
            if missed := [task.title for task in variant.lowered().tasks if task not in reached]:
                summary.notes.append(f"{variant}: no case ran {', '.join(missed)}")
        return summary

    def run(self, variant: Variant, cases: Sequence[Case | Call], words: Sequence[str] = ()) -> Summary:
        """A backend stops at its first failure. `words` are the options that gave a `Call`."""
        summary = Summary()
        worst: dict[str, tuple[Outcome, Numbers]] = {}
        counts: dict[str, int] = {}
        for case in cases:
            if not (alive := [name for name in self.backends if name not in worst or worst[name][0].ok]):
                break
            summary.cases += 1
            self.progress(variant, f"case {summary.cases} of {len(cases)}")
            call, kind = (case.call(), case.values) if isinstance(case, Case) else (case, "given")
            for outcome in check(call, alive, self.sanitize):
                name = outcome.backend
                counts[name] = summary.cases
                if name not in worst or not outcome.ok or outcome.error > worst[name][0].error:
                    worst[name] = outcome, call.numbers
                if self.every_case:
                    summary.rows.append(_row(variant, outcome, call.numbers, kind))
                if not outcome.ok:
                    options = _words(case) if isinstance(case, Case) else words
                    summary.failures.append(self._account(outcome, call, options, not summary.failures))
        if not self.every_case:
            summary.rows = [_row(variant, *worst[name], str(counts[name])) for name in worst]
        return summary

    def show(self, summary: Summary) -> None:
        for *names, count, error, shape in [_HEADINGS] * (self._cases == 0) + summary.rows:
            left = "  ".join(name.ljust(width) for name, width in zip(names, self._widths, strict=True))
            self._print(f"{left}  {count:>8}  {error:>11}  {shape}".rstrip())
        for note in summary.notes:
            self._print(note)
        self._cases += summary.cases
        self.failures += summary.failures

    def finish(self) -> None:
        for account in self.failures:
            self._print(f"\n{account}")
        cases = f"{self._cases} case{'s' * (self._cases != 1)}"
        if self.failures:
            self._print(f"\n{len(self.failures)} failed, in {cases}.")
        elif all(variant.level == "tensor" for variant in self.variants):
            self._print(f"\nNo difference from the reference in {cases}.")
        else:
            compared = (
                "the backends agree" if len(self.backends) > 1 else "one backend ran, so nothing was compared"
            )
            self._print(f"\nNo check failed in {cases}. This IR has no reference; {compared}.")

    def progress(self, variant: Variant, doing: str) -> None:
        line = f"[{self.variants.index(variant) + 1}/{len(self.variants)}] {variant}: {doing}"
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line}", err=True, nl=False)
        elif time.monotonic() - self._last_output > _QUIET_SECONDS:
            self._last_output = time.monotonic()
            click.echo(line, err=True)

    def _print(self, text: str) -> None:
        if sys.stderr.isatty():
            click.echo("\r\x1b[K", err=True, nl=False)  # the line of progress
        self._last_output = time.monotonic()
        click.echo(text)

    def _account(self, outcome: Outcome, call: Call, words: Sequence[str], with_blame: bool) -> str:
        variant, shape = call.variant, _shape(call.variant, call.numbers)
        # With no reference, a difference needs both backends to show again.
        backends = [outcome.backend] if variant.level == "tensor" else self.backends
        again = [*self.command, "--kernel", variant.ir.title, *words, "--backends", ",".join(backends)]
        details = str(outcome.failure).splitlines()
        if with_blame:
            self.progress(variant, "looking for the pass at fault")
            details.append(_verdict(blame(call), outcome, variant))
        details.append(f"To reproduce: {shlex.join(again + ['--sanitize'] * self.sanitize)}")
        title = f"{variant} fails on {outcome.backend}{shape and ' with ' + shape}:"
        return "\n  ".join([title, *filter(None, details)])


def _row(variant: Variant, outcome: Outcome, numbers: Numbers, cases: str) -> Row:
    notes = _shape(variant, numbers)
    if outcome.measured_us is not None:
        from ascdsl.profile import profile

        estimate = profile(variant.lowered(), numbers).time_us
        notes += f"  measured {outcome.measured_us:.1f} us, estimated {estimate:.1f} us"
    error = "FAILED" if not outcome.ok else f"{outcome.error:.1e}" if outcome.error else "0"
    return variant.ir.title, _types(variant), outcome.backend, cases, error, notes


def _verdict(suspects: list[str], outcome: Outcome, variant: Variant) -> str:
    if len(suspects) > 1:
        others = ", ".join(suspects[1:])
        return f"The result first goes wrong after '{suspects[0]}', or in what finishes its IR: {others}."
    if suspects:
        return f"The result first goes wrong after the pass '{suspects[0]}'."
    if outcome.backend in ("cpu", "npu") and variant.level == "tensor":
        return "The IR is right after every pass, so the fault is in the C++ or in what runs it."
    return ""


def _types(variant: Variant) -> str:
    return ",".join(str(value) for value in variant.bindings.values() if isinstance(value, str)) or "-"


def _shape(variant: Variant, numbers: Numbers) -> str:
    return " ".join(f"{name}={n}" for name, n in numbers.items() if variant.parameters[name].kind in EXTENTS)


def defines(values: dict[str, Value]) -> list[str]:
    return [word for name, value in values.items() for word in ("-D", f"{name}={show_value(value)}")]


def _words(case: Case) -> list[str]:
    seed = ["--seed", str(case.seed)] if case.seed else []
    return [*defines({**case.variant.bindings, **case.numbers}), "--values", case.values, *seed]
