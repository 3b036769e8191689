"""A report as text for a terminal."""

from ascdsl.backends.cube_access import CUBE_BYTES
from ascdsl.dialects import flow
from ascdsl.profile.pipes import PIPE_NAMES
from ascdsl.profile.report import Launch, Report
from ascdsl.targets.atlas_a2 import UB_USABLE

LIMITS = {
    "launch": "the fixed cost of a launch",
    "cold start": "the cold start",
    "memory": "memory bandwidth",
    "waiting": "pipes that wait for each other",
    **{pipe: f"the {pipe} pipe" for names in PIPE_NAMES.values() for pipe in names.values()},
}


def headline(report: Report) -> str:
    if not report.launches:
        return "nothing is launched: the outputs are empty"
    with_gaps = report.floor_with_gaps_us
    gaps = f" ({with_gaps:.2f} us with the gaps of steps)" if with_gaps > report.floor_us else ""
    return (
        f"estimated {report.time_us:.2f} us, {report.time_us / report.floor_us:.2f} times the floor of "
        f"{report.floor_us:.2f} us{gaps}; limited by {LIMITS[report.limit]}"
    )


def size(count: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def text(report: Report) -> str:
    lines = [report.title, headline(report)]
    if report.deferred_us:
        lines.append(f"of it, {report.deferred_us:.2f} us is write-back that is left to the next kernel")
    if report.launches:
        bypass = " and sends no load around L2" * report.bypasses_l2
        lines.append(
            f"estimated {report.time_on_cann_8_1_us:.2f} us on CANN 8.1, which needs a TPipe{bypass}"
        )
    if report.workspace_bytes:
        lines.append(f"workspace: {size(report.workspace_bytes)}")
    for heading, launch in zip(report.headings, report.launches, strict=True):
        times = f", {launch.times} times" * (launch.times != 1)
        lines += [
            "",
            f"{heading}: {launch.time_us:.2f} us{times}",
            *_launch(launch, is_first=launch is report.launches[0]),
        ]
    if report.launches:
        source = report.kernel.source
        used = {pipe for launch in report.launches for pipe in launch.busy_us}
        widths = {pipe: max(9, len(pipe) + 2) for pipe in report.pipes if pipe in used}
        lines += ["", "cycles on the slowest core", "".join(f"{pipe:>{n}}" for pipe, n in widths.items())]
        for line, cycles in report.lines.items():
            where = f"{line:>4}  {source.get(line, '').strip()}" if line else "      (no line: loops, set-up)"
            lines.append(
                "".join(f"{round(cycles[pipe]) or '':>{n}}" for pipe, n in widths.items()) + "  " + where
            )
    return "\n".join(lines)


def instructions(report: Report) -> str:
    """Every op of the slowest core of each kind, in the order of their first execution."""
    columns = ("cycles", "latency", "count", "repeats", "partial", "conflict", "line")
    lines = []
    launches = zip(report.headings, report.launches, strict=True)
    for heading, launch, core in ((*each, core) for each in launches for core in each[1].by_kind):
        kind = "cube " * (core.kind == flow.CUBE)
        which = (
            f"{kind}core {launch.slowest_core}" if core is launch.core else f"the slowest {core.kind} core"
        )
        lines += ["", f"{heading}, {which}", "".join(f"{c:>9}" for c in columns)]
        for t in core.tallies.values():
            counts = map(round, (t.cycles, t.waiting, t.count, t.repeats, t.partial))
            cells = (*counts, f"x{t.conflict:g}" * (t.conflict != 1), t.line)
            lines.append("".join(f"{cell or '':>9}" for cell in cells) + "  " + t.name)
    return "\n".join(lines)


def _launch(launch: Launch, is_first: bool) -> list[str]:
    lines = []
    for task in launch.tasks:
        on_cube = task.on == flow.CUBE
        facts = [task.variant or task.title, f"{task.cores} {'cube ' * on_cube}core{'s' * (task.cores != 1)}"]
        facts += [f"tile {' x '.join(map(str, task.tile))}"] if task.tile else []
        facts += [f"{size(task.on_chip_bytes)} of {size(CUBE_BYTES if on_cube else UB_USABLE)} on chip"]
        lines.append("  task        " + ", ".join(facts))
        lines += [f"  why         {task.why}"] if task.why and not is_first else []
    memory = launch.memory
    moves = {
        "read from HBM": memory.hbm_read,
        "of it around L2": memory.bypassed,
        "read from L2": memory.l2_hits,
        "written": memory.written,
        "of it to HBM": memory.spilled,
        "of it left to the next kernel": memory.deferred,
        "lost to misaligned bursts": memory.misaligned,
    }
    moved = ", ".join(f"{size(count)} {what}" for what, count in moves.items() if count >= 1)
    busy = ", ".join(f"{pipe} {us:.2f}" for pipe, us in launch.busy_us.items())
    return [
        *lines,
        f"  {launch.start:<12}{launch.launch_us:.2f} us",
        f"  cold start  {launch.cold_start_us:.2f} us for {launch.code_lines:.0f} cache lines of code",
        "  and then the longer of",
        f"  memory      {launch.memory_us:.2f} us: {moved or 'no copies'}",
        f"  core        {launch.core_us:.2f} us; busy: {busy}; at full queues {launch.stalled_us:.2f}",
    ]
