"""Damages saved IR at random, and takes it through everything that a user can do with IR.

Whatever the text, each step must end soon, with a result or an `AscError` that blames no pass.
"""

import math
import random
import re
import signal
import traceback
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

import ascdsl
from ascdsl.backends.program import TilingFunction
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.dialects.base import dtype_of
from ascdsl.dialects.module import new_context, to_text
from ascdsl.dtypes import BYTES
from ascdsl.passes.pipeline import PassError

HAND_WRITTEN = Path(__file__).parents[1] / "examples" / "sub_relu_cast.mlir"
KERNELS = [
    "(x: f16[M, N], s: f32 = 0.5) -> (y: f16[M, N]) { y = softmax(x * s) }",
    "(x: f32[M, 2*N], g: f32[N], n: i32 = 2) -> (y: f32[M, N]) "
    "{ y = rms_norm(x[:, ::2], g) + x[:, n, None] }",
    "(t: bf16[M, N], i: i64[4], inout c: bf16[M, N]) { c[i] = take(t, i, fill=1) }",
    "(x: i32[M, N]) -> (y: i64[N], z: i32[M]) { y = sum(x, axis=0); z = argmax(abs(x) + iota(N), axis=1) }",
    "(x: f32[M, N], m: u8[M, 16]) -> (y: f32[M, N + 1]) "
    "{ y = concat([dropout(x, unpack_bits(m, N), 0.5), max(x, axis=1, keepdims=true)], axis=1) }",
    "(a: nz f16[32, 16], b: f16[32, 16]) -> (y: i8[512]) { y = reshape(sub_relu_cast(a, b, i8), [-1]) }",
    "(x: f32[M, N], p: f32[M]) -> (y: f32[M, N], r: f32[M], f: bool[]) "
    "{ v, r = normalize(x, p, p * p); y, f = adjust_softmax_res(log_softmax(v, base=2), p, 0x3F800000, 0) }",
]
STAGES = ("tensor", "tensor", "simplify", "nest", "tile", "tile", "vectorize", "vec", "vec")
EXTENTS = {"M": 3, "N": 70}
LARGEST_RUN = 1 << 20  # elements of a tensor; a mutant that asks for more is only compiled and profiled

TOKEN = re.compile(r'"[^"\n]*"|%?[A-Za-z_][\w.]*|%\d+|\d[\w.]*|\S')
FIELD = re.compile(r'\b\w+=(?:"[^"\n]*"|\[[^\]\n]*\]|[^,()\n]+(?=[,)]))')
NUMBERS = (0, 0, 1, 2, 3, 7, 64, 255, 256, -1, -1, -64, 2**31, 2**32, 2**62, 2**63, 2**64, -(2**63), 10**400)
VALUES = (
    *("0.5", "nan", "inf", "true", "?", '""', '"x"', "[]", "[0]", "[1, 1]", "[[1]]", "core()"),
    # What these are is known only at run time.
    *(
        "N",
        "M - N",
        "N - 70",
        "N // 0",
        "N * N * N * N * N * N * N * N * N * N * N",
        "shl(1, N * N * N * N * N * N)",
    ),
    *("shl(1, M - N)", "block_lanes(N)", "to_real(N)", "to_int(fdiv(1.0, to_real(N - 70)))"),
)


@cache
def original(source, stage, fixed):
    """The text, and the span of a task that a run reaches, as most tasks are not."""
    if source is None:
        return HAND_WRITTEN.read_text(), None
    kernel = ascdsl.loads(f"kernel k{source}")["k"]
    (variant,) = kernel.specialised(_extents(kernel) if fixed else {})
    ir = variant.lowered(stage)
    text, runs = to_text(ir), TilingFunction(ir)(variant.numbers(_extents(kernel))).runs
    tasks = list(re.finditer(r"(?ms)^( *)flow\.task .*?^\1}\n", text))
    return text, tasks[ir.tasks.index(runs[0].task)].span() if runs else None


def mutant(seed, kernels=KERNELS):
    chooser = random.Random(seed)
    source, stage = chooser.choice([*kernels, None]), chooser.choice(STAGES)
    text, reached = original(source, stage, chooser.random() < (0.2 if stage in STAGES[:3] else 0.9))
    start, end = reached if reached and chooser.random() < 0.7 else (0, len(text))
    part = text[start:end]
    for _ in range(chooser.choice((1, 1, 1, 2, 3))):
        (damage,) = chooser.choices(list(DAMAGES), list(DAMAGES.values()))
        part = damage(part, chooser)
    return text[:start] + part + text[end:]


def _replaced(text, chooser, pattern, change):
    """One match of the pattern, changed. `change` gets it and all the others."""
    if not (matches := list(re.finditer(pattern, text))):
        return text
    match = chooser.choice(matches)
    return text[: match.start()] + str(change(match[0], [m[0] for m in matches])) + text[match.end() :]


def _shuffled(pattern):
    """Drop a piece, double it, put another in its place, or swap it with another."""

    def damage(text, chooser):
        if chooser.random() < 0.25 and len(matches := list(re.finditer(pattern, text))) > 1:
            a, b = sorted(chooser.sample(matches, 2), key=re.Match.start)
            return text[: a.start()] + b[0] + text[a.end() : b.start()] + a[0] + text[b.end() :]
        return _replaced(
            text,
            chooser,
            pattern,
            lambda old, others: chooser.choice(("", f"{old} {old}", *others[:: 1 + len(others) // 3])),
        )

    return damage


def _alike(pattern):
    """Put another piece of the same kind in the place of one, which often still parses."""
    return lambda text, chooser: _replaced(text, chooser, pattern, lambda _, others: chooser.choice(others))


def _number(text, chooser):
    pattern = r"(?<![\w%.\"])(?<!line=)\d+(?![\w.])"
    return _replaced(text, chooser, pattern, lambda old, _: chooser.choice((*NUMBERS, *[int(old) + 1] * 4)))


def _type(text, chooser):
    return _replaced(text, chooser, rf"\b({'|'.join(BYTES)})\b", lambda *_: chooser.choice(list(BYTES)))


def _field(text, chooser):
    def change(old, others):
        key, _, value = old.partition("=")
        new = chooser.choice(
            (chooser.choice(VALUES), chooser.choice(NUMBERS), chooser.choice(others).partition("=")[2])
        )
        if value.startswith("[") and chooser.random() < 0.6:
            new = _replaced(value, chooser, r"[^][,]+", lambda *_: new)
        return f"{key}={new}"

    return _replaced(
        text, chooser, FIELD, lambda old, others: old if old.startswith("line=") else change(old, others)
    )


def _without_field(text, chooser):
    return _replaced(text, chooser, rf"{FIELD.pattern}, |, {FIELD.pattern}", lambda *_: "")


def _with_field(text, chooser):
    """One that the op may have, but that saved IR leaves at its default."""

    def add(old, _):
        fields = getattr(_CONTEXT.get_optional_op(old.split()[0]), "FIELDS", None) or ["line"]
        return f"{old}{chooser.choice(list(fields))}={chooser.choice((*VALUES, *NUMBERS))}, "

    return _replaced(text, chooser, r"\b(?:flow|tensor|nest|tile|vec)\.\w+ [^(\n]*\(", add)


_CONTEXT = new_context()
DAMAGES = {
    _shuffled(TOKEN): 2,
    _shuffled(r"(?m)^.*[^{}\n]\n"): 3,  # lines, but for those that open or close a region
    _shuffled(r"(?m)^.*\n"): 1,
    _alike(r"%\w+(?![\w,]* = )"): 2,
    _alike(r"\b(?:flow|tensor|nest|tile|vec)\.\w+"): 1,
    _alike(r'(?<!")\b[A-Za-z_]\w*(?=[],) ])'): 2,
    _alike(r'"[^"\n]*"'): 1,
    _number: 4,
    _type: 2,
    _field: 10,
    _without_field: 2,
    _with_field: 4,
}


class TooSlow(BaseException):
    """Not an Exception, so that nothing on the way takes it for its own."""


@contextmanager
def time_limit(seconds):
    """Of this process's own CPU time, so that a busy machine does not matter."""

    def stop(*_):
        raise TooSlow

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)  # and again, as Python drops what a finaliser raises
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def attempt(text, seconds=10):
    """The steps that gave a result, and a line about each fault."""
    done, faults = [], []

    def step(name, action):
        try:
            with time_limit(seconds):
                result = action()
        except PassError as error:
            faults.append(f"{name}: {str(error).splitlines()[0]}")
        except ascdsl.AscError:
            pass
        except (Exception, TooSlow) as error:
            ours = [
                f for f in traceback.extract_tb(error.__traceback__) if "ascdsl" in Path(f.filename).parts
            ]
            place = (
                f"{ours[-1].filename.rpartition('ascdsl')[2]}:{ours[-1].lineno}" if ours else "the mangler"
            )
            faults.append(f"{name}: {type(error).__name__}: {str(error)[:100]} (at {place})")
        else:
            done.append(name)
            return result

    for kernel in (step("load", lambda: ascdsl.loads(text, file="mangled.mlir")) or {}).values():
        step("compile", kernel.source)
        step("profile", lambda: str(kernel.profile(**_extents(kernel))))  # noqa: B023
        if call := step("bind", lambda: _call(kernel)):  # noqa: B023
            for backend in ("reference", "tiles", "numpy"):
                step(backend, lambda: call.run(call.variant.runner(backend)))  # noqa: B023
    return done, faults


def _extents(kernel):
    names = kernel.names({})
    return {name: extent for name, extent in EXTENTS.items() if name in names}


def _call(kernel):
    variant, arguments = kernel.variant({}), _extents(kernel)
    shapes = variant.shapes(variant.numbers(arguments))
    if any(math.prod(max(extent, 1) for extent in shape) > LARGEST_RUN for shape in shapes.values()):
        return None
    for name, op in variant.tensors.items():
        if op.role != "out":
            values = np.arange(math.prod(shapes[name])).reshape(shapes[name]) % 3
            arguments[name] = np.asarray(values).astype(NUMPY_TYPES[dtype_of(op.result)])
    return kernel.bind(arguments)
