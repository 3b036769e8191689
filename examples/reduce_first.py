"""A plug-in pass. Try it: `ascdsl passes --load examples/reduce_first.py`."""

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from ascdsl.dialects import tensor
from ascdsl.dialects.builder import TensorBuilder


class SwapWithReduction(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, reduce: tensor.Reduce, rewriter):
        f = reduce.input.owner
        if reduce.function not in ("max", "min") or not isinstance(f, tensor.Elementwise):
            return
        if not f.builtin.keeps_order:
            return  # `gelu` falls in places, and `log` makes NaN of -1
        if not f.result.has_one_use():
            return  # something else needs every element of f(x)
        build = TensorBuilder(rewriter)  # inserts in front of `reduce`, on its source line
        extreme = build.reduce(reduce.function, f.input, reduce.axes)
        rewriter.replace(reduce, [], [build.map(f.function, extreme)])
        rewriter.erase(f)


class ReduceFirst(ModulePass):
    """Turn max(f(x)) into f(max(x)), so that f runs once a row and not once an element."""

    name = "reduce-first"
    before = "decompose"  # afterwards a sigmoid is no longer one op

    def apply(self, ctx, module):
        PatternRewriteWalker(SwapWithReduction()).rewrite_module(module)
