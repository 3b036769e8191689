"""The loop in which a softmax streams between two matrix products. Its words are those of attention.

A block takes a panel of rows, and goes through their keys in *steps*. Each step has two halves:

    first     the cube core makes the step's scores;   the vector cores turn them into weights
    second    the cube core weights the values;        the vector cores merge that into their running sums

The second half of a step runs `slots` steps after its first, so that neither kind of core waits for the other.
A nest that runs in the loop names it in `panels`, and `lags` if it is in the second half. Its `when` may use
the loop's names.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from ascdsl.dialects import flow
from ascdsl.dialects.base import Field, Within, op_definition, ops
from ascdsl.dialects.products import BlockLoop
from ascdsl.symbolic.expr import Int


class StepNames(NamedTuple):
    block: str
    part: str  # of the keys, where blocks share them
    first_row: str  # a vector core's own, among those of the panel
    is_first: str
    is_last: str  # of the steps that the block takes for the panel; only the second half knows


@op_definition
class Steps(BlockLoop):
    """The last four `axes` are two of rows, the columns of the result, and the keys. The others are batches.

    A panel's rows follow each other in a slot, the second axis fastest. Each vector core has half of them, and
    on it the names of those two axes mean its own. `var` is the number of the step's slot among those of all
    blocks. The keys are cut into `splits` parts for different blocks. A panel has at least one column, and at
    least one step, though that may have no keys.
    """

    name = "nest.steps"
    binds = Field[tuple[str, str, str, str, str]]()
    when = Field[Int](1)  # it runs only where this holds
    fits = Field[str]()  # the `flow.define` that says whether the vector cores' tiles fit on chip

    @property
    def own(self) -> StepNames:
        return StepNames(*self.binds)

    @property
    def names(self) -> tuple[str, ...]:
        return (*super().names, *self.binds)

    @property
    def visible(self) -> Visible | None:
        found = (op for op in ops(flow.kernel_of(self).body) if isinstance(op, Visible))
        return next((op for op in found if op.steps == self.var), None)

    def check(self) -> None:
        self.expect(len(self.axes) >= 4, "needs two axes of rows, the columns and the keys")
        self.expect(2 <= self.slots <= flow.MOST_LAG, f"has 2 to {flow.MOST_LAG} slots")


@op_definition
class Visible(flow.Binding):
    """Which keys a mask leaves to the whole panel of a `nest.steps`.

    No row sees a key outside `first..end-1`, and the steps go only through those. A step is skipped unless
    `some` holds. `var` binds `all`, which says that every row sees every key of the step.
    """

    name = "nest.visible"
    WITHIN: ClassVar[Within] = Within.KERNEL
    steps = Field[str]()
    first = Field[Int]()
    end = Field[Int]()
    some = Field[Int](1)
    all = Field[Int](0)

    def check_in_place(self) -> None:
        loops = (op.var for op in ops(flow.kernel_of(self).body) if isinstance(op, Steps))
        self.expect(self.steps in loops, f"there is no nest.steps called '{self.steps}'")


OPS = (Steps, Visible)
