"""A scatter of i64 as several of i32."""

from ascdsl.dialects import tensor
from ascdsl.dialects.base import value_type
from ascdsl.passes.tensor.patterns import Pattern
from ascdsl.passes.tensor.split_i64.words import HIGHEST, LOWEST, Words, unsigned
from ascdsl.passes.tensor.terms import Term

DIGIT = 8  # bits, so that an i32 holds the sum of 2^23 digits


class Scatter(Pattern):
    roots = ("scatter_along",)

    def rewrite(self, root: Term) -> Term | None:
        if root.dtype != "i64" or not isinstance(op := root.op, tensor.ScatterAlong):
            return None
        target, index, values = root.operands
        old, new = Words.of(target), Words.of(values)

        def scattered(into: Term, updates: Term) -> Term:
            into, updates = into.broadcast(root.shape), updates.broadcast(updates.shape or values.shape)
            return old.low.beside(
                root.builder.scatter(op.function, into.value, index.value, updates.value, op.axis)
            )

        if op.function == "sum":
            total = Words(old.low, old.high if new.high.literal == 0 else scattered(old.high, new.high))
            for shift in range(0, 32, DIGIT):
                if not values.magnitude.within(0, 2**shift - 1):
                    digits = scattered(old.word(0), new.low >> shift & 2**DIGIT - 1)
                    total += Words(digits, old.word(0)) << old.word(shift)
            return total.joined()
        high = scattered(old.high, new.high)
        if op.function == "last":
            return scattered(old.low, new.low).map("join_words", high)
        # The best low word is among those whose high word is the best.
        type, loser = value_type("i32", op.updates), LOWEST if op.function == "max" else HIGHEST
        best = root.builder.add(tensor.TakeAlong(high.value, index.value, type=type, axis=op.axis, fill=0))
        into, updates = (
            words.high.map("eq", winner).map("where", unsigned(words.low), loser)
            for words, winner in ((old, high), (new, root.beside(best.result)))
        )
        return unsigned(scattered(into, updates)).map("join_words", high)
