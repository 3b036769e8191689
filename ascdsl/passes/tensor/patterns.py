"""The base of the rewrite patterns on tensor maths, and xDSL's walker, CSE and DCE set up to apply them."""

from abc import abstractmethod
from collections.abc import Collection
from typing import ClassVar

from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.dead_code_elimination import region_dce

from ascdsl.analysis.magnitudes import Magnitudes
from ascdsl.dialects import flow, tensor
from ascdsl.dialects.base import shape_of, walk
from ascdsl.dialects.builder import TensorBuilder
from ascdsl.dtypes import INTEGERS
from ascdsl.passes.tensor.terms import Term

# Merging equal ops can let a pattern match, which can make more ops equal. Kernels need two or three
# rounds of that; the limit keeps the time linear for one that is written to need more.
_ROUNDS = 8

Replacement = Term | tuple[Term, ...] | None


class Pattern(RewritePattern):
    """Replaces one op with a formula. The new ops have its source line, and the new results its names."""

    roots: ClassVar[Collection[str]]  # the kinds of op that it may replace, as `Term.function` names them

    def __init__(self, magnitudes: Magnitudes) -> None:
        self.magnitudes = magnitudes

    @abstractmethod
    def rewrite(self, root: Term) -> Replacement:
        """A term for each result, which is broadcast if it is smaller. To give None, build nothing."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if tensor.kind(op) not in self.roots:
            return
        builder = TensorBuilder(rewriter)
        root = Term(op.results[0], builder, self.magnitudes)
        if (terms := self.rewrite(root)) is None:
            return
        if isinstance(terms, Term) and root.dtype in INTEGERS:
            terms.known_as(root)
        values = []
        for result, term in zip(op.results, terms if isinstance(terms, tuple) else [terms], strict=True):
            values.append(value := term.broadcast(shape_of(result)).value)
            if result.name_hint and value.owner in builder.added:  # the author's name beats the formula's
                value.name_hint = result.name_hint
        rewriter.replace(op, [], values)


def apply_patterns(kernel: flow.Kernel, *patterns: type[Pattern]) -> None:
    """Try them in this order until none matches. Unused ops go, and CSE follows each change."""
    for _ in range(_ROUNDS):
        magnitudes = Magnitudes()
        applier = GreedyRewritePatternApplier([pattern(magnitudes) for pattern in patterns])
        walker = PatternRewriteWalker(applier, post_walk_func=region_dce)
        if not (walker.rewrite_region(kernel.region) and _merges_any(kernel)):
            return


def _merges_any(kernel: flow.Kernel) -> bool:
    count = len(list(walk(kernel.body)))
    cse(kernel)
    return len(list(walk(kernel.body))) < count
