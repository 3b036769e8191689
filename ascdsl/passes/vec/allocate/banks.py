"""Which buffers start half a bank period later, so that two sources of an instruction do not collide."""

from collections.abc import Iterable

from ascdsl.passes.vec.allocate.lifetimes import Life


class Banks:
    """A forest in which each life is known to start in the same half as its parent, or in the other."""

    def __init__(self, lives: Iterable[Life]) -> None:
        self.parents: dict[Life, tuple[Life, bool]] = {}
        for life in lives:
            for partner in life.partners:
                self.relate(life, partner, differ=True)

    def root(self, life: Life) -> tuple[Life, bool]:
        """The root of a life's tree, and whether the two start in different halves."""
        found, odd = life, False
        while found in self.parents:
            found, differs = self.parents[found]
            odd ^= differs
        if found is not life:
            self.parents[life] = found, odd
        return found, odd

    def relate(self, a: Life, b: Life, differ: bool) -> None:
        """A wish that contradicts earlier ones is dropped."""
        (root, odd), (other, other_odd) = self.root(a), self.root(b)
        if root is not other:
            self.parents[root] = other, odd ^ other_odd ^ differ

    def may_share(self, a: Life, b: Life) -> bool:
        (root, odd), (other, other_odd) = self.root(a), self.root(b)
        return root is not other or odd == other_odd
