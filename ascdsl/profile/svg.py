"""A report as a picture: where the time goes, the pipes' timeline, and the map of on-chip memory."""

import math
from collections.abc import Iterator
from html import escape

from ascdsl.dialects import flow
from ascdsl.profile.pipes import Span
from ascdsl.profile.report import Buffer, Launch, Report, Task
from ascdsl.profile.text import headline, size
from ascdsl.targets.atlas_a2 import CUBE_CORE, VECTOR_CORE

_LEFT, _WIDTH, _ROW, _LETTER = 88, 800, 22, 6.2
_COLOURS = ("#3b75af", "#e8872b", "#3f9b5c", "#c8504b", "#8d69b8", "#2aa5b0", "#b8962e", "#cf6fae")
_GREY, _PALE = "#7f8893", "#eef0f3"
_TILES_SHOWN = 6
_FLOW = ("MTE2", "MTE1", "M", "V", "MTE3", "FIX", "S")  # the pipes, as data goes through them


def svg(report: Report) -> str:
    picture = _Picture(report)
    picture.text(12, 24, report.title, 'font-size="15" font-weight="bold"')
    picture.text(12, 43, headline(report))
    for heading, launch in zip(report.headings, report.launches, strict=True):
        picture.heading(f"{heading.capitalize()}, {launch.who}")
        picture.overview(launch)
        picture.timeline(launch)
        for task in launch.tasks:
            picture.buffers(task)
    picture.legend()
    box = f'width="{_LEFT + _WIDTH + 24}" height="{picture.y + 10}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {box} font-family="sans-serif" font-size="12">',
            f'<rect {box} fill="white"/>',
            *picture.parts,
            "</svg>\n",
        ]
    )


class _Picture:
    def __init__(self, report: Report) -> None:
        self.source = report.kernel.source
        self.bank_bytes = report.kernel.chip.costs.bank_bytes
        lines = [line for line in report.lines if line]
        self.colours = {line: _COLOURS[index % len(_COLOURS)] for index, line in enumerate(lines)}
        self.parts: list[str] = []
        self.y = 48

    def text(self, x: float, y: float, words: str, style: str = "") -> None:
        printable = "".join(c if c.isprintable() else " " for c in words[:130])
        self.parts.append(f'<text x="{x:.1f}" y="{y}" {style}>{escape(printable)}</text>')

    def box(self, start: float, end: float, colour: str, label: str = "", pale: bool = False) -> None:
        """In the current row. `start` and `end` are shares of the width."""
        x, width = _LEFT + start * _WIDTH, (end - start) * _WIDTH
        drawn = width - 0.6 if width > 3 else width  # a hairline between neighbours
        style = f'fill="{colour}"' + ' opacity="0.45"' * pale
        self.parts.append(f'<rect x="{x:.1f}" y="{self.y}" width="{drawn:.2f}" height="{_ROW - 4}" {style}/>')
        if label and len(label) * _LETTER + 4 < width:
            self.text(x + 3, self.y + 13, label, f'font-size="10" fill="{"black" if pale else "white"}"')

    def row(self, name: str) -> None:
        self.text(_LEFT - 8, self.y + 13, name, 'text-anchor="end"')
        self.box(0, 1, _PALE)

    def heading(self, words: str) -> None:
        self.text(12, self.y + 22, words, 'font-weight="bold"')
        self.y += 30

    def axis(self, end: float, unit: str, step: float = 0) -> None:
        decade = 10 ** math.floor(math.log10(end / 8))
        step = step or next(decade * n for n in (1, 2, 5, 10) if end / (decade * n) <= 10)
        for tick in range(int(end / step) + 1):
            x = _LEFT + tick * step / end * _WIDTH
            self.parts.append(f'<path d="M{x:.1f} {self.y - 3}v5" stroke="{_GREY}"/>')
            self.text(x, self.y + 13, f"{tick * step:g} {unit}", 'font-size="10" text-anchor="middle"')
        self.y += 20

    def overview(self, launch: Launch) -> None:
        launched, start = launch.launch_us / launch.time_us, launch.fixed_us / launch.time_us
        self.row(launch.start)
        self.box(0, launched, _GREY, f"{launch.launch_us:.2f} us")
        self.y += _ROW
        self.row("cold start")
        self.box(launched, start, _GREY, f"{launch.cold_start_us:.2f} us")
        self.y += _ROW
        for name, us in (("memory", launch.memory_us), ("core", launch.core_us)):
            self.row(name)
            self.box(start, start + us / launch.time_us, _GREY, f"{us:.2f} us")
            self.y += _ROW
        self.axis(launch.time_us, "us")

    def timeline(self, launch: Launch) -> None:
        core = launch.core
        if not (end := _window(launch)):
            return
        part = "" if end == core.cycles else f", the first {end / core.cycles:.0%}"
        each_kind = " of each kind" * (len(launch.slowest) > 1)
        self.heading(f"Pipes of the slowest core{each_kind}{part} (pale: waiting for a result)")
        for own, pipe in ((each, pipe) for each in launch.by_kind for pipe in _FLOW if pipe in each.names):
            self.row(own.names[pipe])
            spans = sorted(span for span in own.spans if span.pipe == pipe and span.start < end)
            for span in _merged(spans, end / _WIDTH):
                colour, pale = self.colours.get(span.line, _GREY), span.name == "latency" or span.skipped
                label = "" if span.name == "latency" else span.name
                self.box(span.start / end, min(1, span.end / end), colour, label, pale)
            self.y += _ROW
        self.axis(end / core.clock_mhz, "us")

    def buffers(self, task: Task) -> None:
        tile = f", tile {' x '.join(map(str, task.tile))}" if task.tile else ""
        self.heading(f"On-chip memory: {size(task.on_chip_bytes)}, {task.variant or task.title}{tile}")
        for name, memory in (CUBE_CORE if task.on == flow.CUBE else VECTOR_CORE).memories.items():
            for index, shelf in enumerate(_shelves([each for each in task.buffers if each.memory == name])):
                self.row("reused" if index else name if task.on == flow.CUBE else "buffers")
                self.box(memory.usable / memory.size, 1, _GREY, pale=True)
                for buffer in shelf:
                    start, end = buffer.address / memory.size, (buffer.address + buffer.size) / memory.size
                    self.box(start, min(1, end), self.colours.get(buffer.line, _GREY), buffer.name)
                self.y += _ROW
            step = self.bank_bytes / 2 if memory.bank_period else memory.size / 8
            self.axis(memory.size / 1024, "KiB", step / 1024)

    def legend(self) -> None:
        self.y += 12
        for line, colour in self.colours.items():
            self.box(0, 0.02, colour)
            words = f"{line}: {self.source.get(line, '').strip()}"
            self.text(_LEFT + 24, self.y + 13, words[:106], 'font-family="monospace"')
            self.y += _ROW


def _window(launch: Launch) -> float:
    """The cycle at which the first few tiles are done."""
    core = launch.core
    stores = [span.end for span in core.spans if span.pipe in ("MTE3", "FIX") and not span.skipped]
    shown = _TILES_SHOWN * sum(tally.pipe in ("MTE3", "FIX") for tally in core.tallies.values())
    return stores[shown - 1] if len(stores) > shown + shown // 2 else core.cycles


def _merged(spans: list[Span], pixel: float) -> Iterator[Span]:
    """Joins spans that are too narrow to see to their neighbours."""
    if not spans:
        return
    last = spans[0]
    for span in spans[1:]:
        narrow = min(span.end - span.start, last.end - last.start) < pixel and span.line == last.line
        if span.start - last.end < pixel and (narrow or span.end - last.start < pixel):
            last = max(last, span, key=lambda s: s.end - s.start)._replace(start=last.start, end=span.end)
        else:
            yield last
            last = span
    yield last


def _shelves(buffers: list[Buffer]) -> list[list[Buffer]]:
    """Rows in which no two buffers overlap. Of buffers with the same bytes, the first is shown."""
    shelves: list[list[Buffer]] = [[]]
    distinct = {(buffer.address, -buffer.size): buffer for buffer in reversed(buffers)}
    for _, buffer in sorted(distinct.items()):
        free = (
            shelf for shelf in shelves if not shelf or shelf[-1].address + shelf[-1].size <= buffer.address
        )
        if (shelf := next(free, None)) is None:
            shelves.append(shelf := [])
        shelf.append(buffer)
    return shelves
