"""What `ascdsl compile` costs: against importing its libraries, and as a kernel grows.

    python benchmarks/compile_time.py

Times are CPU seconds, the best of several runs. It exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

from measure import Cost, compile_bytecode, measure

import ascdsl

SOFTMAX = "kernel softmax<T: float>(x: T[*B, N]) -> (y: T[*B, N]) { y = softmax(x, axis=-1) }\n"
IMPORTS = "import click, lark, xdsl.context, xdsl.dialects.builtin, xdsl.parser, xdsl.passes, xdsl.printer"
STATEMENTS = {
    "element-wise": ["v = v * {k}.5 + x", "v = exp(-abs(v)) - w", "v = maximum(v, x / {k})"],
    "with reductions": ["v = v * {k}.5 + x", "v = v - max(v, axis=-1, keepdims=true)", "v = exp(v) * w"],
}
RUNS = 5


def best(*words: object) -> Cost:
    return min((measure(*words) for _ in range(RUNS)), key=lambda cost: cost.cpu_seconds)


def compile_seconds(statements: list[str], count: int) -> float:
    body = "\n".join(statements[k % len(statements)].format(k=k + 1) for k in range(count))
    text = f"kernel chain(x: f32[M, N], w: f32[N]) -> (y: f32[M, N]) {{\nv = x\n{body}\ny = v\n}}"
    times = []
    for _ in range(3):
        start = time.process_time()
        ascdsl.loads(text)["chain"].source()
        times.append(time.process_time() - start)
    return min(times)


def main() -> int:
    compile_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "softmax.asc")).write_text(SOFTMAX)
        imports = best(sys.executable, "-c", IMPORTS)
        whole = best(sys.executable, "-m", "ascdsl", "compile", file, "-D", "T=f16")
    ratios = whole.cpu_seconds / imports.cpu_seconds, whole.megabytes / imports.megabytes
    print(f"{'import xdsl, lark, click':26}{imports.cpu_seconds:6.2f} s {imports.megabytes:5.0f} MB")
    print(f"{'compile an f16 softmax':26}{whole.cpu_seconds:6.2f} s {whole.megabytes:5.0f} MB")
    print(f"{'ratio (target: 3)':26}{ratios[0]:6.2f}   {ratios[1]:5.2f}\n")
    met = max(ratios) <= 3
    print(f"{'statements':18}{'12':>8}{'120':>9}   ratio (target: about 10)")
    for name, statements in STATEMENTS.items():
        short, long = (compile_seconds(statements, count) for count in (12, 120))
        print(f"{name:18}{short:6.2f} s {long:6.2f} s {long / short:7.1f}")
        met &= long / short <= 11
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
