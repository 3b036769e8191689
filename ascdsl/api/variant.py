"""A kernel with its type variables and constants bound: the unit that is compiled and cached."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ascdsl import backends
from ascdsl.analysis.extents import declared_shapes, solve, solving_order
from ascdsl.api.values import Value, number, show_value
from ascdsl.dialects import flow
from ascdsl.dialects.module import LEVELS, level_of
from ascdsl.dialects.strides import runs_of
from ascdsl.dtypes import MAX_ELEMENTS
from ascdsl.errors import AscError
from ascdsl.passes.pipeline import Hook, lower
from ascdsl.passes.plugins import Plugin
from ascdsl.symbolic.expr import evaluate, product, substitute, symbols
from ascdsl.targets import DEFAULT_SOC, card_soc, cards_for

if TYPE_CHECKING:
    from ascdsl.backends.program import Numbers, TilingFunction
    from ascdsl.backends.runner import Runner

Shapes = Mapping[str, Sequence[int]]
EXTENTS = ("extent", "dim")
SIZES = (*EXTENTS, "stride")  # the parameters that may be specialised; the others are scalars
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """How to compile and run. None leaves the default, or what saved IR says."""

    backend: str = backends.DEFAULT_BACKEND
    soc: str | None = None
    cores: int | None = None
    l2_bypass: bool | None = None
    plugins: tuple[Plugin, ...] = ()
    after_each: Hook | None = None


class Variant:
    def __init__(self, ir: flow.Kernel, bindings: Mapping[str, Value], options: Options) -> None:
        self.ir = ir  # before any pass
        self.bindings = bindings
        self.options = options
        self.level = level_of(ir)
        self.tensors = {op.title: op for op in ir.parameters if isinstance(op, flow.Tensor)}
        self.parameters = {op.var: op for op in ir.parameters if isinstance(op, flow.Parameter)}
        self.declared = declared_shapes(ir)
        # Each stride that is a parameter, with its value if its tensor is dense.
        strided = (op for op in self.tensors.values() if op.strides)
        self.strides = {name: value for op in strided for name, value in runs_of(op).dense().items()}
        self._solving_order = cache(partial(solving_order, ir))
        self._lowered: dict[str, flow.Kernel] = {}
        self._runners: dict[object, Runner] = {}
        self._derived: dict[Hashable, object] = {}
        self._compiling = threading.RLock()
        self._retarget()

    def __str__(self) -> str:
        bound = ", ".join(f"{name}={show_value(value)}" for name, value in self.bindings.items())
        return self.ir.title + (f"<{bound}>" if bound else "")

    def _retarget(self) -> None:
        ir, options = self.ir, self.options
        for key, now in (("soc", ir.soc), ("cores", ir.max_cores), ("l2_bypass", ir.l2_bypass)):
            if (wanted := getattr(options, key)) is None:
                continue
            if wanted != now and self.level != "tensor":
                raise AscError(
                    f"'{ir.title}' is {self.level} IR, already lowered with {key}={show_value(now)}; "
                    "to change that, start from the source"
                )
            if key == "cores" and not 1 <= (wanted := number(key, "i32", wanted)) <= ir.chip.cores:
                raise AscError(f"cores must be from 1 to {ir.chip.cores} on {ir.soc}, not {wanted}")
            setattr(ir, key, bool(wanted) if key == "l2_bypass" else wanted)

    def specialised(self, given: Mapping[str, Any]) -> Variant:
        """This variant with the extents, dims and strides among `given` fixed."""
        fixed = {
            name: int(n) for name, n in self._checked(given).items() if self.parameters[name].kind in SIZES
        }
        if not fixed:
            return self
        for op in self.ir.body.ops:
            if isinstance(op, flow.Require) and substitute(op.condition, fixed) == 0:
                values = ", ".join(
                    f"{name} = {fixed[name]}" for name in sorted(symbols(op.condition) & fixed.keys())
                )
                raise AscError(f"{op.message} ({values})", self.ir.place(op.line))
        self._check_sizes(fixed)
        special = Variant(self.ir.clone(), self.bindings, self.options)
        for name, value in fixed.items():
            special.parameters[name].fixed = value
        return special

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that is made from this variant once for each key."""
        if key not in self._derived:
            with self._compiling:
                if key not in self._derived:  # or another thread was first
                    self._derived[key] = make()
        return cast(T, self._derived[key])

    def for_card(self, name: str) -> Variant:
        """This variant for the card that ACL names so, unless its chip is already chosen."""
        soc = card_soc(name)
        if self.level == "tensor" and self.options.soc is None and self.ir.soc == DEFAULT_SOC != soc:
            options = replace(self.options, soc=soc)
            return self.derived(soc, lambda: Variant(self.ir.clone(), self.bindings, options))
        if name not in cards_for(chip := self.ir.chip):
            advice = "leave the soc out" if self.level == "tensor" else "compile it again from its source"
            raise AscError(f"'{self}' is for the {chip.vendor_name}, but the card is an {name}; {advice}")
        return self

    def for_backends(self, names: Collection[str]) -> Variant:
        """This variant, for the machine's card if one of these backends runs there."""
        if "npu" not in names:
            return self
        from ascdsl.backends.npu import card

        return self.for_card(card())

    def lowered(self, until: str = "vec") -> flow.Kernel:
        """The IR at a level or after a pass. It is shared: clone it before changing it."""
        with self._compiling:
            if until not in self._lowered:
                self._lowered[until] = lower(self.ir, until, self.options.plugins, self.options.after_each)
        return self._lowered[until]

    def runner(self, backend: str | None = None, **options: Any) -> Runner:
        """The kernel made ready on a backend, by default the module's."""
        backend = backend or self.options.backend
        key = (backend, *options.items())
        if key not in self._runners:
            level = backends.level_for(backend)
            if LEVELS.index(self.level) > LEVELS.index(level) or (
                level == self.level == "tile" and self.ir.after
            ):
                raise AscError(f"the {backend} backend runs {level} IR, and '{self}' is {self.level} IR")
            with self._compiling:
                if key not in self._runners:  # or another thread was first
                    kernel = self.for_backends([backend]).lowered(level)
                    self._runners[key] = backends.prepare(backend, kernel, **options)
        return self._runners[key]

    def numbers(self, given: Mapping[str, Any], shapes: Shapes | None = None) -> dict[str, int | float]:
        """Every parameter's number: from `given`, the inputs' `shapes` (packs folded) and the defaults.

        A stride is by default that of a dense tensor. Other names in `given` are ignored.
        Raises AscError if a requirement is violated.
        """
        numbers = self._checked(given)
        for name, op in self.parameters.items():
            if name not in numbers and op.kind not in SIZES:
                if op.default is None:
                    raise AscError(f"{self.ir.title} needs a value for {name}")
                numbers[name] = number(name, op.kind, evaluate(op.default, numbers))
        numbers |= solve(self.ir, shapes or {}, numbers, self._solving_order)
        for name, dense in self.strides.items():
            fixed = self.parameters[name].fixed
            numbers.setdefault(name, evaluate(dense, numbers) if fixed is None else fixed)
        self._check_sizes({name: n for name, n in numbers.items() if isinstance(n, int)})
        self._host_code(numbers)
        return {name: numbers[name] for name in self.parameters}

    def shapes(self, numbers: Numbers) -> dict[str, tuple[int, ...]]:
        """Every tensor's shape as a backend takes it, a pack folded into one axis."""
        shapes = {}
        for name, op in self.tensors.items():
            shape = shapes[name] = tuple(int(evaluate(n, numbers)) for n in self.declared[name])
            if min(shape, default=0) < 0:
                raise AscError(f"'{name}' would have the shape {list(shape)}", self.ir.place(op.line))
        return shapes

    def _check_sizes(self, extents: Mapping[str, int]) -> None:
        for name, shape in self.declared.items():
            size = product(substitute(extent, extents) for extent in shape)
            if isinstance(size, int) and size > MAX_ELEMENTS:
                raise AscError(f"'{name}' is too large: it has {size} elements, and the limit is 2^56")

    @cached_property
    def _host_code(self) -> TilingFunction:
        from ascdsl.backends.program import TilingFunction

        return TilingFunction(self.ir)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, int | float]:
        numbers = {}
        for name, op in self.parameters.items():
            if name in given:
                numbers[name] = number(name, op.kind, given[name])
                if op.fixed not in (None, numbers[name]):
                    raise AscError(
                        f"'{self.ir.title}' is compiled for {name} = {op.fixed}, not {numbers[name]}"
                    )
        return numbers
