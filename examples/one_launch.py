"""A plug-in pass at the nest level. Try it: `ascdsl passes --load examples/one_launch.py`."""

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from ascdsl.dialects import nest


class DropSplitVariants(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, choice: nest.Choice, rewriter):
        # Some variant must be left for any extents, and a streamed one takes rows of any length.
        covered = {variant.condition for variant in choice.variants if variant.crossing == "streamed"}
        for variant in choice.variants:
            if variant.crossing == "split" and variant.condition in covered:
                rewriter.erase(variant)


class OneLaunch(ModulePass):
    """Never share a row among cores, which takes a workspace and a further launch."""

    name = "one-launch"
    after = "propose-variants"  # `choose` then picks among those that are left

    def apply(self, ctx, module):
        PatternRewriteWalker(DropSplitVariants()).rewrite_module(module)
