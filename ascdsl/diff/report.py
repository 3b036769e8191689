"""Running many cases, and what `ascdsl diff` prints about them."""

import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import click

from ascdsl.api.call import Call
from ascdsl.api.values import Value, show_value
from ascdsl.api.variant import EXTENTS, Variant
from ascdsl.backends.program import TilingFunction
from ascdsl.diff.blame import blame
from ascdsl.diff.compare import Outcome, check
from ascdsl.diff.values import Case

_QUIET_SECONDS = 5  # between lines of progress, when they cannot overwrite each other
_HEADINGS = ("kernel", "type", "backend", "cases", "worst error", "at shape")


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
        rows = [
            _HEADINGS[:3],
            *((v.ir.title, _types(v), name) for v in self.variants for name in self.backends),
        ]
        self._widths = [max(len(row[column]) for row in rows) for column in range(3)]
        self._blamed: dict[str, str] = {}
        self._last_output = time.monotonic()
        self._cases = self._rows = 0

    def run(self, variant: Variant, cases: Sequence[Case | Call], words: Sequence[str] = ()) -> None:
        """A backend stops at its first failure. `words` are the options that gave a `Call`."""
        worst: dict[str, tuple[Outcome, Call, int]] = {}
        for count, case in enumerate(cases, 1):
            if not (alive := [name for name in self.backends if name not in worst or worst[name][0].ok]):
                break
            self.progress(variant, f"case {count} of {len(cases)}")
            call = case.call() if isinstance(case, Case) else case
            self._cases += 1
            for outcome in check(call, alive, self.sanitize):
                before = worst.get(outcome.backend)
                keep = before and outcome.ok and before[0].error > outcome.error
                summary = Call(variant, call.numbers, {})  # without the arrays
                worst[outcome.backend] = (
                    (*before[:2], count) if before and keep else (outcome, summary, count)
                )
                if self.every_case:
                    self._row(outcome, call, case.values if isinstance(case, Case) else "given")
                if not outcome.ok:
                    self.failures.append(
                        self._account(outcome, call, _words(case) if isinstance(case, Case) else words)
                    )
        for outcome, call, count in () if self.every_case else worst.values():
            self._row(outcome, call, str(count))

    def note_unreached(self, variant: Variant, cases: Sequence[Case]) -> None:
        tiling = TilingFunction(variant.lowered())
        reached = {run.task for case in cases for run in tiling(case.numbers).runs}
        if missed := [task.title for task in variant.lowered().tasks if task not in reached]:
            self._print(f"{variant}: no case ran the task{'s' * (len(missed) > 1)} {', '.join(missed)}")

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

    def clear_progress(self) -> None:
        if sys.stderr.isatty():
            click.echo("\r\x1b[K", err=True, nl=False)

    def _print(self, text: str) -> None:
        self.clear_progress()
        self._last_output = time.monotonic()
        click.echo(text)

    def _row(self, outcome: Outcome, call: Call, cases: str) -> None:
        variant = call.variant
        notes = _shape(call)
        if outcome.measured_us is not None:
            from ascdsl.profile import profile

            estimate = profile(variant.lowered(), call.numbers).time_us
            notes += f"  measured {outcome.measured_us:.1f} us, estimated {estimate:.1f} us"
        error = "FAILED" if not outcome.ok else f"{outcome.error:.1e}" if outcome.error else "0"
        rows = [_HEADINGS] * (self._rows == 0) + [
            (variant.ir.title, _types(variant), outcome.backend, cases, error, notes)
        ]
        self._rows += 1
        for *names, count, worst, shape in rows:
            left = "  ".join(name.ljust(width) for name, width in zip(names, self._widths, strict=True))
            self._print(f"{left}  {count:>8}  {worst:>11}  {shape}".rstrip())

    def _account(self, outcome: Outcome, call: Call, words: Sequence[str]) -> str:
        variant = call.variant
        # With no reference, a difference needs both backends to show again.
        backends = [outcome.backend] if variant.level == "tensor" else self.backends
        again = [*self.command, "--kernel", variant.ir.title, *words, "--backends", ",".join(backends)]
        lines = [f"{variant} fails on {outcome.backend}" + f" with {_shape(call)}" * bool(_shape(call)) + ":"]
        lines += ["  " + line for line in str(outcome.failure).splitlines()]
        if variant.ir.title not in self._blamed:  # once a kernel: it compiles the kernel again for each pass
            self.progress(variant, "looking for the pass at fault")
            self._blamed[variant.ir.title] = verdict = _verdict(blame(call), outcome, variant)
            lines += [f"  {verdict}"] * bool(verdict)
        return "\n".join([*lines, f"  To reproduce: {shlex.join(again + ['--sanitize'] * self.sanitize)}"])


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


def _shape(call: Call) -> str:
    parameters = call.variant.parameters
    return " ".join(f"{name}={n}" for name, n in call.numbers.items() if parameters[name].kind in EXTENTS)


def defines(values: dict[str, Value]) -> list[str]:
    return [word for name, value in values.items() for word in ("-D", f"{name}={show_value(value)}")]


def _words(case: Case) -> list[str]:
    seed = ["--seed", str(case.seed)] if case.seed else []
    return [*defines({**case.variant.bindings, **case.numbers}), "--values", case.values, *seed]
