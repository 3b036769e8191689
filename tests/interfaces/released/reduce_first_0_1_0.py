"""A plug-in pass. Try it: `ascdsl passes --load examples/reduce_first.py`."""

from xdsl.passes import ModulePass

from ascdsl.dialects import tensor
from ascdsl.dialects.builder import TensorBuilder

# These never decrease, and give NaN only for NaN. `sqrt` and `log` do not qualify: -1 gives NaN.
RISING = {"exp", "exp2", "expm1", "sigmoid", "softplus", "tanh", "erf"}


class ReduceFirst(ModulePass):
    """Turn max(f(x)) into f(max(x)), so that f runs once a row and not once an element."""

    name = "reduce-first"
    before = "decompose"  # afterwards a sigmoid is no longer one op

    def apply(self, ctx, module):
        for reduce in list(module.walk()):
            if not isinstance(reduce, tensor.Reduce) or reduce.function not in ("max", "min"):
                continue
            f = reduce.input.owner
            if not isinstance(f, tensor.Elementwise) or f.function not in RISING:
                continue
            if not f.result.has_one_use():
                continue  # something else needs every element of f(x)
            build = TensorBuilder(reduce)  # inserts in front of it, on its source line
            extreme = build.reduce(reduce.function, f.input, reduce.axes)
            reduce.result.replace_all_uses_with(build.map(f.function, extreme))
            reduce.parent.erase_op(reduce)
            f.parent.erase_op(f)
