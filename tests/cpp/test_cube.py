"""The `cpu` backend's own model of a cube core and of a block."""

from functools import cache

import numpy as np
import pytest
from cube_programs import (
    GIVE,
    LINES,
    ONES,
    PRODUCT,
    PRODUCT_WITH_ONES,
    TAKE,
    TENSORS,
    A,
    B,
    edited,
    lines,
    on_cube,
    on_vectors,
    report,
    reports_ahead,
    wait,
)
from vec_programs import kernel

from ascdsl.backends import cpu
from ascdsl.errors import AscError

PAST_L0A = '%last = vec.buffer : f16 (memory="L0A", size=1024, address=64512)'
# `case` chooses one of these: what the cube core does, and what the vector cores do.
CASES = {
    "alone": (lines(), ""),
    "ones": (lines(zero=f"{LINES['zero']}\n{ONES}"), ""),
    "through a slot": (GIVE, TAKE),
    "15 reports": reports_ahead(15),
    "16 reports": reports_ahead(16),
    "left over": (GIVE + report(3, "FIX"), TAKE),
    "one wait too many": (GIVE, TAKE + wait(0)),
    "each waits for the other": (wait(1) + GIVE, TAKE + report(1, "MTE2")),
    "one vector core reports": (wait(1) + GIVE, f"flow.if (condition=core() == 0) {{ {report(1, 'MTE2')} }}"),
    "event": (lines(moved='vec.wait (event="MTE1_M")'), ""),
    "m = 1": (edited("multiply", "m=32", "m=1"), ""),
    "k": (edited("multiply", "k=24", "k=4096"), ""),
    "strips": (edited("load_a", "strip_rows=32", "strip_rows=16"), ""),
    "fractals": (edited("move_a", " rows=32", " rows=20"), ""),
    "misaligned": (edited("move_a", "(", "(at=[128, 0], "), ""),
    "past L0A": (lines(PAST_L0A, LINES["move_a"].replace("%a0", "%last")), ""),
    "past a tensor": (edited("store", "rows=20", "rows=21"), ""),
    "K padding": (lines(zero=""), ""),
    "M padding": (edited("load_a", "rows=20", "rows=19"), ""),
    "N padding": (edited("load_b", "columns=40", "columns=32"), ""),
}


@cache
def runner():
    cube, vectors = (
        "\n".join(f"flow.if (condition=case == {i}) {{ {body} }}" for i, body in enumerate(side) if body)
        for side in zip(*CASES.values(), strict=True)
    )
    head = TENSORS + 'flow.parameter (var="case", kind="dim")\n'
    return cpu.prepare(kernel(head + on_cube(cube) + on_vectors(vectors)))


def run(case):
    y = np.zeros_like(PRODUCT)
    runner()({"case": list(CASES).index(case)}, {"a": A, "b": B, "y": y})
    return y


@pytest.mark.parametrize("case", ["alone", "through a slot", "15 reports"])
def test_a_product_by_hand(case):
    np.testing.assert_array_equal(run(case), PRODUCT)


def test_ones():
    np.testing.assert_array_equal(run("ones"), PRODUCT_WITH_ONES)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("16 reports", "cube core 0: cross-core counter 1 passes 15"),
        ("left over", "cross-core counter 3 is left above 0"),
        ("one wait too many", "deadlock: every core has ended, or waits for another"),
        ("each waits for the other", "deadlock: every core has ended, or waits for another"),
        ("one vector core reports", "deadlock: every core has ended, or waits for another"),
        ("event", "cube core 0: WaitFlag: MTE1_M id 0 is never set"),
        ("m = 1", "cube core 0: Mmad: m = 1, n = 48, k = 24"),
        ("k", "cube core 0: Mmad: m = 32, n = 48, k = 4096"),
        ("strips", "cube core 0: Nd2Nz: an illegal field"),
        ("fractals", "cube core 0: LoadData: an illegal field"),
        ("misaligned", "cube core 0: LoadData: L0A address 256 is not a multiple of 512"),
        ("past L0A", "cube core 0: LoadData: it passes the end of L0A"),
        ("past a tensor", "cube core 0: bytes 0 to 3360 lie outside a tensor of 3200 bytes"),
    ],
)
def test_a_fault_is_reported(case, message):
    with pytest.raises(AscError, match=f"'k' failed on cpu: .*{message}"):
        run(case)


@pytest.mark.parametrize(
    ("case", "spoilt"), [("K padding", np.s_[:]), ("M padding", np.s_[19]), ("N padding", np.s_[:, 32:])]
)
def test_padding_starts_as_nan(case, spoilt):
    expected = PRODUCT.copy()
    expected[spoilt] = np.nan
    np.testing.assert_array_equal(run(case), expected)
