"""Running many cases, and what `ascdsl diff` prints about them."""

import shlex
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import click

from ascdsl.api.invocation import Invocation
from ascdsl.api.kernel import GIVEN
from ascdsl.api.values import Value, show_value
from ascdsl.api.variant import SIZES, Variant
from ascdsl.backends.program import Numbers, TilingFunction
from ascdsl.dialects import flow
from ascdsl.diff.blame import blame
from ascdsl.diff.compare import Outcome, check
from ascdsl.diff.tally import Tally
from ascdsl.diff.values import Case
from ascdsl.dtypes import BYTES

_QUIET_SECONDS = 5  # between lines of progress, when they cannot overwrite each other
_HEADINGS: tuple[str, ...] = ("kernel", "type", "backend", "cases", "judged", "worst error", "at shape")


Row = tuple[str, ...]


@dataclass
class Summary:
    """What came of one variant's cases."""

    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why a pass says too little
    cases: int = 0
    ties: int = 0


@dataclass
class Session:
    """Prints each variant's rows when it is done, and the failures last."""

    variants: Sequence[Variant]
    backends: Sequence[str]
    command: Sequence[str]  # its words up to the choice of kernel
    sanitize: bool = False
    every_case: bool = False
    optional: Collection[str] = ()  # the names of the kernels' optional tensors
    total: Summary = field(default_factory=Summary)

    def __post_init__(self) -> None:
        names = [_HEADINGS, *((v.ir.title, _types(v), name) for v in self.variants for name in self.backends)]
        self._widths = [max(len(row[column]) for row in names) for column in range(3)]
        self._last_output = time.monotonic()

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

    def run(self, variant: Variant, cases: Sequence[Case | Invocation], words: Sequence[str] = ()) -> Summary:
        """A backend stops at its first failure. `words` are the options that gave a `Invocation`."""
        summary = Summary()
        worst: dict[str, tuple[Outcome, Numbers]] = {}
        counts: dict[str, int] = {}
        tallies: dict[str, Tally] = {}
        for case in cases:
            if not (alive := [name for name in self.backends if name not in worst or worst[name][0].ok]):
                break
            summary.cases += 1
            self.progress(variant, f"case {summary.cases} of {len(cases)}")
            call, kind = (case.call(), case.values) if isinstance(case, Case) else (case, "given")
            for outcome in check(call, alive, self.sanitize):
                name = outcome.backend
                counts[name] = summary.cases
                summary.ties += outcome.ties
                if outcome.tally:
                    tallies[name] = tallies.get(name, Tally()) + outcome.tally
                if name not in worst or not outcome.ok or outcome.error > worst[name][0].error:
                    worst[name] = outcome, call.numbers
                if self.every_case:
                    summary.rows.append(_row(variant, outcome, call.numbers, kind))
                if not outcome.ok:
                    options = _words(case, self.optional) if isinstance(case, Case) else words
                    summary.failures.append(self._account(outcome, call, options, not summary.failures))
        if not self.every_case:
            summary.rows = [
                _row(variant, replace(outcome, tally=tallies.get(name)), numbers, str(counts[name]))
                for name, (outcome, numbers) in worst.items()
            ]
        if not summary.failures and (doubt := next((tally.doubt for tally in tallies.values()), None)):
            summary.doubts.append(f"Could not judge {variant}: {doubt}.")
        return summary

    def show(self, summary: Summary) -> None:
        for *names, count, judged, error, shape in [_HEADINGS] * (self.total.cases == 0) + summary.rows:
            left = "  ".join(name.ljust(width) for name, width in zip(names, self._widths, strict=True))
            self._print(f"{left}  {count:>8}  {judged:>6}  {error:>11}  {shape}".rstrip())
        for note in summary.notes:
            self._print(note)
        self.total.cases += summary.cases
        self.total.ties += summary.ties
        self.total.failures += summary.failures
        self.total.doubts += summary.doubts

    def finish(self) -> bool:
        """Print the verdict. True if every kernel passed."""
        total = self.total
        for account in (*total.failures, *total.doubts):
            self._print(f"\n{account}")
        self._print(f"\n{self._conclusion()}")
        return not total.failures and not total.doubts

    def _conclusion(self) -> str:
        total = self.total
        cases = f"{total.cases} case{'s' * (total.cases != 1)}"
        problems = [
            f"{len(found)} {what}"
            for found, what in ((total.failures, "failed"), (total.doubts, "could not be judged"))
            if found
        ]
        if problems:
            return f"{' and '.join(problems)}, in {cases}."
        ties = "1 integer or bool differs" if total.ties == 1 else f"{total.ties} integers or bools differ"
        if all(variant.level == "tensor" for variant in self.variants):
            if total.ties:
                return f"No wrong result in {cases}. {ties} from the reference, excused by a rounding tie."
            return f"No difference from the reference in {cases}."
        compared = f"{ties} by 1 among the backends" if total.ties else "the backends agree"
        if len(self.backends) == 1:
            compared = "one backend ran, so nothing was compared"
        return f"No check failed in {cases}. This IR has no reference; {compared}."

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

    def _account(self, outcome: Outcome, call: Invocation, words: Sequence[str], with_blame: bool) -> str:
        variant, shape = call.variant, _shape(call.variant, call.numbers)
        # With no reference, a difference needs both backends to show again.
        backends = [outcome.backend] if variant.level == "tensor" else self.backends
        again = [
            *self.command,
            "--kernel",
            variant.ir.title,
            *words,
            *_specialising(variant),
            "--backends",
            ",".join(backends),
        ]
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
        estimate = estimate_us(variant.lowered(), numbers)
        notes += f"  measured {outcome.measured_us:.1f} us, estimated {estimate:.1f} us"
    error = "FAILED" if not outcome.ok else f"{outcome.error:.1e}" if outcome.error else "0"
    judged = f"{int(100 * outcome.tally.share)}%" if outcome.tally and outcome.ok else "-"
    return variant.ir.title, _types(variant), outcome.backend, cases, judged, error, notes


def estimate_us(kernel: flow.Kernel, numbers: Numbers) -> float:
    """The estimated time of the kernel as this machine's CANN builds it."""
    from ascdsl.backends.npu import is_built_as_on_cann_8_1
    from ascdsl.profile import profile

    report = profile(kernel, numbers)
    return report.time_on_cann_8_1_us if is_built_as_on_cann_8_1(kernel) else report.time_us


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
    words = {name: value for name, value in variant.bindings.items() if isinstance(value, str)}
    return ",".join(word if word in BYTES else f"{name}={word}" for name, word in words.items()) or "-"


def _shape(variant: Variant, numbers: Numbers) -> str:
    return " ".join(f"{name}={n}" for name, n in numbers.items() if variant.parameters[name].kind in SIZES)


def defines(values: dict[str, Value]) -> list[str]:
    return [word for name, value in values.items() for word in ("-D", f"{name}={show_value(value)}")]


def _specialising(variant: Variant) -> list[str]:
    fixed = [name for name, op in variant.parameters.items() if op.fixed is not None]
    return ["--specialise", ",".join(fixed)] if fixed and variant.level == "tensor" else []


def _words(case: Case, optional: Collection[str]) -> list[str]:
    seed = ["--seed", str(case.seed)] if case.seed else []
    present = {name: GIVEN for name in case.variant.tensors if name in optional}
    return [*defines({**present, **case.variant.bindings, **case.numbers}), "--values", case.values, *seed]
