"""Tables and plots, for the benchmarks that print estimates."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ascdsl.profile import Report


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], limit: int | None = None) -> None:
    """As Markdown, so that it can go into the docs as it is. Numbers are aligned to the right."""
    rows = list(rows)[:limit]
    if not rows:
        return
    numeric = [isinstance(cell, int | float) for cell in rows[0]]
    cells = [header, *([f"{c:.2f}" if isinstance(c, float) else str(c) for c in row] for row in rows)]
    widths = [max(2, *(len(row[column]) for row in cells)) for column in range(len(header))]
    lines = [
        " | ".join(c.rjust(w) if n else c.ljust(w) for c, w, n in zip(row, widths, numeric, strict=True))
        for row in cells
    ]
    lines.insert(1, " | ".join("-" * (w - n) + ":" * n for w, n in zip(widths, numeric, strict=True)))
    print("\n".join(f"| {line} |" for line in lines), end="\n\n", flush=True)


def tiling(report: Report) -> str:
    """What the tiling function chose, in a few words."""
    tasks = [task for launch in report.launches for task in launch.tasks]
    return " + ".join(f"{t.variant} {'x'.join(map(str, t.tile))} on {t.cores}" for t in tasks)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


@contextmanager
def plot(path: Path, columns: int = 1) -> Iterator[Any]:
    """Gives matplotlib's axes, and then saves them as a small SVG file that is the same in every run."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "legend.frameon": False}
    with rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(8, 3.6), layout="constrained")
        yield figure.subplots(1, columns, sharey=True)
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
