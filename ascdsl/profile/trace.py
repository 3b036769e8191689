"""A report in Chrome's trace event format, which ui.perfetto.dev opens."""

from typing import Any

from ascdsl.profile.report import Report


def trace(report: Report) -> dict[str, Any]:
    tracks = ("launch", "memory", *report.pipes)
    events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"{report.title}: estimate"}}]
    events += [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": {"name": track}}
        for tid, track in enumerate(tracks, 1)
    ]

    def add(track: str, name: str, start_us: float, end_us: float, **args: Any) -> None:
        # Both ends are rounded to Perfetto's nanoseconds, or neighbours would seem to overlap.
        start, end = round(start_us, 3), round(end_us, 3)
        place = {"pid": 1, "tid": tracks.index(track) + 1, "ts": start, "dur": round(end - start, 3)}
        events.append({"ph": "X", "name": name, **place, "args": args})

    source, clock, begin = report.kernel.source, report.kernel.chip.clock_mhz, 0.0
    for launch in report.launches:
        launched, work = begin + launch.launch_us, begin + launch.fixed_us
        title = "barrier" if launch.is_phase else f"launch of {launch.who}"
        add("launch", title, begin, launched, slowest_core=launch.slowest_core)
        add("launch", "cold start", launched, work, code_lines=launch.code_lines)
        add("memory", "HBM and L2, for all cores", work, work + launch.memory_us)
        for core, span in [(each, span) for each in launch.slowest for span in each.spans]:
            args = {"line": span.line, "source": source.get(span.line, "").strip()} if span.line else {}
            add(core.names[span.pipe], span.name, work + span.start / clock, work + span.end / clock, **args)
        begin += launch.time_us
    return {"traceEvents": events, "displayTimeUnit": "ns"}
