"""Every form of every instruction, printed and run on `cpu`, against the `numpy` backend and NumPy."""

import numpy as np
import pytest
from instruction_forms import FORMS, SLOT, every_form, operand_bytes
from vec_programs import DRAIN, kernel

from ascdsl.backends import cpu
from ascdsl.backends import numpy as simulator
from ascdsl.backends.runner import NUMPY_TYPES
from ascdsl.targets.instructions import INSTRUCTIONS

# The two backends have their own maths for these: the largest relative difference, in f32 and in f16.
INEXACT = {"Exp": (2.4e-7, 1e-3), "Ln": (2.4e-7, 1e-3), "Reciprocal": (2**-7,) * 2, "Rsqrt": (2**-7,) * 2}


@pytest.fixture(scope="module")
def results():
    program, found = every_form(), {}
    for backend in (cpu, simulator):
        found[backend] = np.zeros((len(FORMS), SLOT), np.uint8)
        backend.prepare(program)({"one": 1}, {"data": operand_bytes(), "results": found[backend]})
    return found[cpu], found[simulator]


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_both_backends_agree(results, name):
    compared = 0
    for form, got, expected in zip(FORMS, *results, strict=True):
        if form.name != name:
            continue
        got, expected = (x.view(NUMPY_TYPES[form.to]) for x in (got, expected))
        if "f" in form.to:
            with np.errstate(invalid="ignore"):
                got, expected = got.astype(np.float32), expected.astype(np.float32)
        if name in INEXACT:
            rtol, atol = INEXACT[name][form.to == "f16"], 2.0 ** (-24 if form.to == "f16" else -133)
            np.testing.assert_allclose(got, expected, rtol, atol * (name != "Ln"), err_msg=form.text)
        else:
            np.testing.assert_array_equal(got, expected, form.text)
        compared += 1
    assert compared


def mapping(instruction, source, to):
    """A function that applies one instruction, from %a to %b, to a whole array."""
    runner = cpu.prepare(
        kernel(f"""
        %x = flow.tensor : {source}[N] (title="x")
        %y = flow.tensor : {to}[N] (title="y", role="out")
        flow.parameter (var="N")
        flow.task (title="map") {{
          %a = vec.buffer : {source} (size=16384, address=0)
          %b = vec.buffer : {to} (size=16384, address=16384)
          flow.for (var="i", stop=N, step=4096) {{
            flow.let (var="n", value=min(4096, N - i))
            vec.load %a, %x (at=[0, i], length={NUMPY_TYPES[source].itemsize} * n)
            {DRAIN}
            vec.{instruction}
            {DRAIN}
            vec.store %y, %b (at=[i, 0], length={NUMPY_TYPES[to].itemsize} * n)
          }}
        }}""")
    )

    def apply(x):
        y = np.zeros(x.shape, NUMPY_TYPES[to])
        runner({"N": x.size}, {"x": x, "y": y})
        return y

    return apply


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_sixteen_bit_floats_convert_as_numpy_does(dtype):
    every = np.arange(65536, dtype=np.uint16).view(NUMPY_TYPES[dtype])
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(
            mapping('Cast %b, %a (mode="NONE", count=n)', dtype, "f32")(every), wide
        )
        ties = ((wide[:-1].astype(float) + wide[1:]) / 2).astype(np.float32)
        x = np.concatenate(
            [wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0), wide * 2, wide / 3]
        )
        narrow = mapping('Cast %b, %a (mode="RINT", count=n)', "f32", dtype)(x)
        np.testing.assert_array_equal(narrow.astype(np.float32), x.astype(every.dtype).astype(np.float32))


@pytest.mark.parametrize(("name", "function"), [("Exp", np.exp), ("Ln", np.log)])
def test_exp_and_ln_are_good_to_one_ulp_everywhere(name, function):
    x = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    x = np.concatenate([x, np.array([0, -0.0, 1, np.inf, -np.inf, 1e-45], np.float32)])
    got = mapping(f"{name} %b, %a (count=n)", "f32", "f32")(x)
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        finite = np.isfinite(nearest := exact.astype(np.float32))
    np.testing.assert_array_equal(got[~finite], nearest[~finite])
    assert np.max(np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(nearest[finite]))) < 0.51


def test_rsqrt_is_as_coarse_as_the_chips():
    x = np.linspace(1, 4, 1000, dtype=np.float32)
    error = np.abs(mapping("Rsqrt %b, %a (count=n)", "f32", "f32")(x) * np.sqrt(x) - 1)
    assert 2**-10 < error.max() < 2**-8
