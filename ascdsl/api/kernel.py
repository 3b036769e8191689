"""A kernel as the user holds it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ascdsl.api.definition import Definition
from ascdsl.api.values import Value, as_offsets, is_absent, plain, suggestion, type_name
from ascdsl.api.variant import Options, Variant
from ascdsl.dialects.flow import ABSENT, STRIDED
from ascdsl.dialects.module import to_text
from ascdsl.errors import AscError, RuledOut

if TYPE_CHECKING:
    from ascdsl.api.invocation import Invocation
    from ascdsl.profile import Report

GIVEN = "given"  # said of an optional tensor, so that `diff` does not also try it absent


class Kernel:
    """Call it with arrays. Type variables, dimensions, constants and scalars are bound by keyword."""

    def __init__(self, definition: Definition, options: Options) -> None:
        self.name = definition.name
        self.definition = definition
        self.options = options
        self._variants: dict[str, Variant] = {}

    def __repr__(self) -> str:
        return f"<ascdsl.Kernel {self.name}({', '.join(self.definition.inputs)})>"

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Run. One output comes back bare and several as a tuple; `inout` arrays change in place."""
        from ascdsl.api.invocation import run_in_place

        outputs = run_in_place(self, self.by_name(positional, named))
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def source(self, /, **given: Any) -> str:
        """The Ascend C file, for each type of an unbound type variable. A dimension is specialised."""
        return emit(self.specialised(given))

    def ir(self, until: str = "vec", /, **given: Any) -> str:
        """As `source`, but the IR at a level or after a pass."""
        return emit(self.specialised(given), until)

    def profile(self, offsets: Any = None, /, **given: Any) -> Report:
        """The estimated time with these extents, and where it goes. Without `offsets`, segments are even."""
        from ascdsl.profile import profile

        variant = self.variant(given)
        numbers = variant.numbers(given)
        return profile(variant.lowered(), numbers, offsets=None if offsets is None else as_offsets(offsets))

    def torch(self, name: str | None = None, /, **given: Any) -> Any:
        """This kernel as a `torch.library` operator, by default `ascdsl::` and the kernel's name."""
        from ascdsl.pytorch import register

        return register(self, name, given)

    def by_name(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        inputs = self.definition.inputs
        if len(positional) > len(inputs):
            raise AscError(f"'{self.name}' takes ({', '.join(inputs)}), but got {len(positional)} arguments")
        arguments = dict(zip(inputs, positional, strict=False))
        if twice := arguments.keys() & named.keys():
            raise AscError(f"'{self.name}' got '{min(twice)}' both by position and by keyword")
        return arguments | dict(named)

    def bind(self, arguments: Mapping[str, Any]) -> Invocation:
        """Choose the types from the arrays among the arguments, and check and convert those."""
        from ascdsl.api.invocation import bind

        return bind(self, arguments)

    def variants(self, given: Mapping[str, Any]) -> list[Variant]:
        """One for each choice of the type variables that `given` leaves open."""
        choices = self.choices(given)
        bindings = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
        variants = [self._variant(each) for each in bindings]
        self.check_names(given, self._names_of(variants[0], given))
        return variants

    def variant(self, given: Mapping[str, Any]) -> Variant:
        """The one variant that `given` selects."""
        choices = self.choices(given)
        for name, values in choices.items():
            if len(values) > 1:
                raise AscError(f"'{self.name}' needs a type for {name}: {' or '.join(map(str, values))}")
        variant = self._variant({name: values[0] for name, values in choices.items()})
        self.check_names(given, self._names_of(variant, given))
        return variant

    def specialised(self, given: Mapping[str, Any]) -> list[Variant]:
        return [variant.specialised(given) for variant in self.variants(given)]

    def presences(self, given: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], Variant]]:
        """`given` with some of the optional tensors that it leaves open absent, and its first variant.

        They are none, all, each one alone and all but each one, unless the kernel rules that out.
        """
        undecided = [name for name in self.definition.optional if name not in given]
        alone = [(name,) for name in undecided]
        all_but = [tuple(other for other in undecided if other != name) for name in undecided]
        refusals = []
        choices = dict.fromkeys([(), tuple(undecided), *alone, *all_but])
        for absent in choices:
            narrowed = {**given, **dict.fromkeys(absent)}
            try:
                first = self._variant({name: values[0] for name, values in self.choices(narrowed).items()})
            except RuledOut as refusal:
                refusals.append(refusal)
            else:
                yield narrowed, first
        if len(refusals) == len(choices):
            raise refusals[0]

    def names(self, given: Mapping[str, Any]) -> list[str]:
        """Everything that may be bound. `given` needs only the constants with no default."""
        narrowed, first = next(self.presences(given))
        return self._names_of(first, narrowed)

    def _names_of(self, variant: Variant, given: Mapping[str, Any]) -> list[str]:
        definition = self.definition
        names = [*variant.bindings, *variant.parameters, *definition.optional]
        if said := [name for name in given if name in definition.tensors and _is_word(given[name])]:
            names += [*said, *sorted(definition.only_in(tuple(said)))]
        return names

    def check_names(self, given: Iterable[str], known: Sequence[str]) -> None:
        for name in given:
            if name not in known:
                raise AscError(f"'{self.name}' has nothing called '{name}' to bind{suggestion(name, known)}")

    def choices(self, given: Mapping[str, Any]) -> dict[str, tuple[Value, ...]]:
        """What each type variable and constant may still be, and which tensors are absent or strided."""
        choices: dict[str, tuple[Value, ...]] = {}
        tensors = self._tensor_words(given)
        absent = tuple(name for name, word in tensors.items() if word == ABSENT)
        idle = self.definition.only_in(absent) if absent else ()
        for name, types in self.definition.type_variables.items():
            if name in idle:
                continue
            choices[name] = (type_name(given[name]),) if name in given else types
            if choices[name][0] not in types:
                raise AscError(f"{name} of '{self.name}' is {' or '.join(types)}, not {choices[name][0]:.40}")
        for name, default in self.definition.constants.items():
            value = plain(given.get(name, default))
            if default == ABSENT and not is_absent(value):
                raise AscError(f"this IR was saved with {name}=None for '{self.name}'")
            if (value := default if default == ABSENT else value) is None:
                raise AscError(f"'{self.name}' needs a value for the constant {name}")
            if not isinstance(value, Value):
                raise AscError(f"the constant {name} cannot be a value of type {type(value).__name__}")
            choices[name] = (value,)
        return choices | {name: (word,) for name, word in tensors.items()}

    def _tensor_words(self, given: Mapping[str, Any]) -> dict[str, str]:
        words = {}
        for name in filter(given.__contains__, self.definition.tensors):
            if _is_word(word := given[name]) and word != GIVEN:
                words[name] = word or ABSENT
            elif not _is_word(word) and name in self.definition.optional:
                raise AscError(
                    f"the optional tensor '{name}' can be bound only to None, {GIVEN} or {STRIDED}"
                )
        return words

    def _variant(self, bindings: dict[str, Value]) -> Variant:
        key = repr(bindings)  # unlike ==, this tells 1 from true and 0.0 from -0.0
        if key not in self._variants:
            built = Variant(self.definition.build(bindings), bindings, self.options)
            self._variants.setdefault(key, built)  # another thread may have been first
        return self._variants[key]


def _is_word(value: Any) -> bool:
    """Whether it says something of a tensor."""
    return value is None or (isinstance(value, str) and value in (ABSENT, GIVEN, STRIDED))


def emit(variants: Sequence[Variant], until: str | None = None) -> str:
    """One file for these variants: Ascend C, or the IR at a level or after a pass."""
    if until is not None:
        return to_text(ModuleOp([variant.lowered(until).clone() for variant in variants]))
    from ascdsl.backends import ascendc

    return ascendc.emit([variant.lowered() for variant in variants])
