"""`sin` and `cos`, to 1e-6 for arguments up to 2^24.

The chip has no fused multiply-add, with which floats could subtract millions of turns from an angle. But i32
wraps. So the angle's whole radians are scaled to a phase, in which a turn is 2^32, and the turns drop out.
"""

import math

from ascdsl.builtins.elementwise import LARGEST_ANGLE
from ascdsl.dtypes import F32_MAX
from ascdsl.passes.tensor.terms import Term

_UNIT = 2 * math.pi / 2**32  # of a phase, in radians
_PHASE_OF_A_RADIAN = round(1 / _UNIT)
_QUARTER_TURN, _SIGN_BIT = 2**30, -(2**31)
# Of `(sin(r) / r - 1) / r^2` in `r^2`, highest first: minimax for |r| up to a quarter turn and half a radian.
_COEFFICIENTS = (2.4857870e-6, -1.9735664e-4, 8.3316350e-3, -0.16666576)


def sine(x: Term, quarter_turns: int) -> Term:  # 26, and 27 for the cosine
    """Of the angle `x`, advanced by no quarter turn or by one."""
    whole = x.map("rint")
    poison = x * (F32_MAX / LARGEST_ANGLE) * 0  # NaN if the angle is too large
    fraction = x - whole + poison + whole * (1 - _PHASE_OF_A_RADIAN * _UNIT)
    phase = (whole.cast("i32") * _PHASE_OF_A_RADIAN).named("phase")
    # Doubling drops the half turns too. Each changes the sign.
    doubled = phase * 2 + _SIGN_BIT if quarter_turns else phase * 2
    sign = phase + (_SIGN_BIT if quarter_turns else _QUARTER_TURN) & _SIGN_BIT
    reduced = (fraction + doubled.cast("f32") * (_UNIT / 2)).named("reduced")
    square = reduced * reduced
    series = square * _COEFFICIENTS[0]
    for coefficient in _COEFFICIENTS[1:]:
        series = (series + coefficient) * square
    size = (reduced + series * reduced).map("clamp", -1, 1)
    return (size.bitcast("i32") + sign).bitcast("f32")
