import pytest

from ascdsl.analysis.extents import solve
from ascdsl.errors import AscError
from ascdsl.grammar import parse


def solved(parameters, shapes, **given):
    return solve(parse(f"kernel k({parameters}) -> (y: f32[]) {{ y = 0 }}").build("k"), shapes, given)


@pytest.mark.parametrize(
    ("parameters", "shapes", "given", "expected"),
    [
        ("x: f32[M, 2*H + 1]", {"x": (3, 9)}, {}, {"M": 3, "H": 4}),
        (
            "x: f32[(Q + 2*K) * D], g: f32[D], K: dim",
            {"x": (40,), "g": (5,)},
            {"K": 2},
            {"Q": 4, "K": 2, "D": 5},
        ),
        ("m: u8[(N + 7) // 8], x: f32[N]", {"m": (2,), "x": (9,)}, {}, {"N": 9}),
        ("x: f32[M, M * K], z: f32[K]", {"x": (0, 0), "z": (7,)}, {}, {"M": 0, "K": 7}),
        ("x: f32[M, M * K]", {"x": (0, 0)}, {}, {"M": 0, "K": 0}),
        ("x: nz f16[M, 2*H]", {"x": (3, 2, 16, 16)}, {}, {"M": 32, "H": 24}),
        ("x: nz f16[M, N], M: dim", {"x": (3, 2, 16, 16)}, {"M": 17}, {"M": 17, "N": 48}),
        ("x: f32[G * C], G: dim = 4, s: f32", {"x": (12,)}, {"s": 0.5}, {"G": 4, "C": 3}),
        ("x: f32[M, N]", {}, {"M": 1, "N": 2}, {"M": 1, "N": 2}),
    ],
)
def test_solution(parameters, shapes, given, expected):
    assert solved(parameters, shapes, **given) == expected


@pytest.mark.parametrize(
    ("shapes", "given", "message"),
    [
        ({"x": (3, 8), "g": (5,)}, {}, "g has extent 5 on axis 0, but its shape [H] needs 4 (H = 4 from x)"),
        (
            {"x": (3, 8)},
            {"M": 2},
            "x has extent 3 on axis 0, but its shape [M, 2 * H] needs 2 (M = 2 as given)",
        ),
        ({"x": (3, 7)}, {}, "x has extent 7 on axis 1, but its shape [M, 2 * H] needs 2 * H for a whole H"),
        ({"x": (3,)}, {}, "x has shape [3], but is declared as [M, 2 * H]"),
        ({"g": (3,)}, {}, "k needs a value for M"),
        ({}, {"M": -1}, "the dimension M must be an integer, 0 or more, not -1"),
    ],
)
def test_mismatch(shapes, given, message):
    with pytest.raises(AscError) as caught:
        solved("x: f32[M, 2*H], g: f32[H]", shapes, **given)
    assert str(caught.value) == message


def test_a_padded_nz_tensor_needs_a_dim():
    with pytest.raises(AscError, match="an nz tensor can have padding only along a 'dim'"):
        solved("x: nz f16[M, N], g: f16[N]", {"x": (1, 1, 16, 16), "g": (4,)})
    with pytest.raises(AscError, match="an nz tensor can have padding only along a 'dim'"):
        solved("x: nz i8[M, N], g: f16[N]", {"x": (1, 1, 16, 32), "g": (4,)})


def test_the_size_of_a_fractal_is_named():
    with pytest.raises(AscError, match=r"x has extent 16 on axis 3, .* needs 32; a fractal of i8 is 16 x 32"):
        solved("x: nz i8[M, N], g: f16[N]", {"x": (2, 1, 16, 16), "g": (32,)})
