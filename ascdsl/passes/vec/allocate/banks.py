"""Which buffers start half a bank period later, so that two sources of an instruction do not collide."""

from ascdsl.analysis.liveness import Lifetime, Liveness
from ascdsl.dialects import vec
from ascdsl.targets.instructions import Form

_TWO_SOURCES = (Form.BINARY, Form.COMPARE, Form.SELECT)


class Banks:
    """A forest in which each buffer is known to start in the same half as its parent, or in the other."""

    def __init__(self, liveness: Liveness) -> None:
        self.parents: dict[Lifetime, tuple[Lifetime, bool]] = {}
        partners: dict[Lifetime, list[Lifetime]] = {lifetime: [] for lifetime in liveness.lifetimes.values()}
        repeated: set[Lifetime] = set()  # a block that is repeated along a row meets both halves anyway
        for op, operands in liveness.operands.items():
            if not isinstance(op, vec.Vector):
                continue
            if op.instruction.form is Form.BRCB:
                repeated.add(operands[0])
            elif op.instruction.reads_destination or op.instruction.form in _TWO_SOURCES:
                a, b = pair = operands[-2:]
                if a is not b and repeated.isdisjoint(pair) and not (a.buffer.small and b.buffer.small):
                    partners[a].append(b)
                    partners[b].append(a)
        for lifetime, others in partners.items():
            for other in others:
                self.relate(lifetime, other, differ=True)

    def root(self, lifetime: Lifetime) -> tuple[Lifetime, bool]:
        """The root of a buffer's tree, and whether the two start in different halves."""
        found, odd = lifetime, False
        while found in self.parents:
            found, differs = self.parents[found]
            odd ^= differs
        if found is not lifetime:
            self.parents[lifetime] = found, odd
        return found, odd

    def is_shifted(self, lifetime: Lifetime) -> bool:
        return self.root(lifetime)[1]

    def relate(self, a: Lifetime, b: Lifetime, differ: bool) -> None:
        """A wish that contradicts earlier ones is dropped."""
        (root, odd), (other, other_odd) = self.root(a), self.root(b)
        if root is not other:
            self.parents[root] = other, odd ^ other_odd ^ differ

    def may_share(self, a: Lifetime, b: Lifetime) -> bool:
        (root, odd), (other, other_odd) = self.root(a), self.root(b)
        return root is not other or odd == other_odd
