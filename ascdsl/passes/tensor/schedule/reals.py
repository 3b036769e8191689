"""Short names for the host's real arithmetic, in which the tiling function estimates times."""

from functools import reduce

from ascdsl.symbolic.expr import Int, call, real


def _lift(value: Int | float) -> Int:
    return real(value) if isinstance(value, float) else value


def as_real(value: Int) -> Int:
    return call("to_real", value)


def plus(*values: Int | float) -> Int:
    return reduce(lambda a, b: call("fadd", a, b), map(_lift, values))


def most(*values: Int) -> Int:
    return reduce(lambda a, b: call("fmax", a, b), values)


def times(a: Int, b: Int | float) -> Int:
    return call("fmul", a, _lift(b))


def over(a: Int, b: Int | float) -> Int:
    return call("fdiv", a, _lift(b))


def less(a: Int | float, b: Int | float) -> Int:
    return call("flt", _lift(a), _lift(b))
