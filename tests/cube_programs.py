"""A matrix product written by hand, as named lines that a test can replace."""

import numpy as np
from vec_programs import flag

TENSORS = """
%a = flow.tensor : f16[20, 24] (title="a")
%b = flow.tensor : f16[24, 40] (title="b")
%y = flow.tensor : f32[20, 40] (title="y", role="out")
%ring = flow.tensor : f32[20, 40] (title="ring", role="workspace")
"""
# Small integers, so that every order of summing gives the same bits.
A, B = (np.random.default_rng(n).integers(-8, 9, (m, n)).astype(np.float16) for m, n in ((20, 24), (24, 40)))
PRODUCT = A.astype(np.float32) @ B.astype(np.float32)

BUFFERS = """
%a1 = vec.buffer : f16 (memory="L1", size=2048, address=0)
%b1 = vec.buffer : f16 (memory="L1", size=3072, address=2048)
%words = vec.view %b1 : u16
%a0 = vec.buffer : f16 (memory="L0A", size=4096, address=0)
%b0 = vec.buffer : f16 (memory="L0B", size=4096, address=0)
%c = vec.buffer : f32 (memory="L0C", size=16384, address=0)
"""
LINES = {
    "load_a": "vec.Nd2Nz %a1, %a (rows=20, columns=24, pitch=24, strip_rows=32)",
    "load_b": "vec.Nd2Nz %b1, %b (rows=24, columns=40, pitch=40, strip_rows=32)",
    "zero": "vec.Zero %words (at=[384], strips=3, rows=8, gap=24)",
    "loaded": flag("MTE2_MTE1"),
    "move_a": "vec.LoadData3D %a0, %a1 (strip_rows=32, width=32, rows=32, columns=32)",
    "move_b": "vec.LoadData3D %b0, %b1 (strip_rows=32, width=48, rows=32, columns=48)",
    "moved": flag("MTE1_M"),
    "multiply": "vec.Mmad %c, %a0, %b0 (m=32, n=48, k=24)",
    "summed": flag("M_FIX"),
    "store": "vec.Fixpipe %y, %c (rows=20, columns=40, pitch=40, strip_rows=32)",
}
ONES = "vec.Ones %a1 (strips=1, rows=20)"  # in place of the first 16 columns of a
PRODUCT_WITH_ONES = np.where(np.arange(24) < 16, 1, A).astype(np.float32) @ B.astype(np.float32)
TO_RING = LINES["store"].replace("%y", "%ring")
# Each vector core passes on half of the rows.
LOAD_HALF = "vec.load %half, %ring (at=[0, 400 * core()], length=1600)"
STORE_HALF = f"{flag('MTE2_MTE3')}\nvec.store %y, %half (at=[400 * core(), 0], length=1600)"
HALF = "%half = vec.buffer : f32 (size=1600, address=0)"


def lines(*more, **replaced):
    return "\n".join([*(LINES | replaced).values(), *more])


def edited(name, old, new):
    assert old in LINES[name]
    return lines(**{name: LINES[name].replace(old, new)})


def report(id, pipe, times=1):
    return f'vec.cross_core_set (id={id}, pipe="{pipe}")\n' * times


def wait(id, times=1):
    return f"vec.cross_core_wait (id={id})\n" * times


def on_cube(body):
    return f'flow.task (title="cube", on="cube") {{{BUFFERS}{body}\n}}\n'


def on_vectors(body, cores=2, phase=0):
    return f'flow.task (title="vector", cores={cores}, phase={phase}) {{\n{HALF}\n{body}\n}}\n'


# What the cube core and the vector cores do to hand the sums over once.
GIVE, TAKE = lines(report(0, "FIX"), store=TO_RING), f"{wait(0)}{LOAD_HALF}\n{STORE_HALF}\n"


def reports_ahead(count):
    """The vector cores take the first of them only after the cube core has sent the last."""
    return report(1, "FIX", count) + GIVE, TAKE + wait(1, count)
