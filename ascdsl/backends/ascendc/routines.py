"""Makes one named function of each sequence of calls that a file repeats.

A use of a routine is a run of statements whose calls all carry that routine's name. Uses that read the same,
but for their names, numbers and instructions, share a function. What differs becomes its parameters.

    for (call...) BlockReduceMax(a[8 * call], x, n);          reduce_rows<BlockReduceMaxOp>(a, x, n);
    for (call...) BlockReduceSum(b[8 * call], e, n);    =>    reduce_rows<BlockReduceSumOp>(b, e, n);
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from ascdsl.backends.ascendc.calls import ONLY_VALUE
from ascdsl.backends.ascendc.device import TaskCode
from ascdsl.backends.ascendc.kernel_types import POOLS
from ascdsl.backends.ascendc.names import Names
from ascdsl.backends.ascendc.statements import (
    Statement,
    every_statement,
    function,
    mentions,
    routine_of,
    wrap,
)
from ascdsl.targets.instructions import INSTRUCTIONS

_CALLS = "|".join({row.call or row.name for row in INSTRUCTIONS.values()})
# An instruction with its template's arguments, a name, or an integer.
_WORD = re.compile(rf"((?<![\w.:])(?:(?:{_CALLS})(?:<[^>]*>)?(?=\()|[A-Za-z]\w*|\d+(?![\w.])))")
_DECLARED = re.compile(r"(?:int64_t|bool|float|auto) (\w+)(?:\[2\])? = ")
_IS_CALL = re.compile(rf"(?:{_CALLS})\b")


@dataclass
class _Use:
    block: list[Statement]
    statements: list[Statement]
    types: dict[str, str]  # of the names that it takes from outside
    holes: list[str] = field(default_factory=list)  # its words that another use may have differently
    form: tuple[object, ...] = ()  # and all the rest

    def __post_init__(self) -> None:
        form: list[object] = []
        own: dict[str, int] = {}
        for statement in every_statement(self.statements):
            for name in _DECLARED.findall(statement.text):
                own.setdefault(name, len(own))
            form.append((len(statement.body or ()), len(statement.otherwise)))
            for word in _WORD.split(statement.text.replace(ONLY_VALUE, "")):
                if word not in own and (kind := self.kind_of(word)):
                    self.holes.append(word)
                    form.append(kind)
                else:
                    form.append(own.get(word, word))
        self.form = tuple(form)
        self.own = set(own)

    def kind_of(self, word: str) -> str:
        if word in self.types or word.isdigit():
            c_type = self.types.get(word, "int64_t")
            return "int64_t" if c_type in ("bool", "int32_t") else c_type
        return "instruction" if _IS_CALL.match(word) else ""

    def agrees_with(self, other: _Use) -> bool:
        """Two different numbers would make a parameter with no name."""
        return all(a == b or not (a + b).isdigit() for a, b in zip(self.holes, other.holes, strict=True))


def outline(tasks: Sequence[TaskCode], names: Names) -> list[str]:
    """Replaces the uses in these tasks by calls, and gives the definitions."""
    groups: dict[tuple[str, object], list[list[_Use]]] = defaultdict(list)
    for task in tasks:
        types = {name: argument.c_type for name, argument in task.arguments.items()}
        for routine, use in _uses(task.body, types | dict.fromkeys(POOLS, "LocalTensor<uint8_t>")):
            alike = groups[routine, use.form]
            if (group := next((each for each in alike if each[0].agrees_with(use)), None)) is None:
                alike.append(group := [])
            group.append(use)
    local_names = {name for task in tasks for s in every_statement(task.body) for name in mentions(s.text)}
    tags: dict[str, str] = {}
    functions = [
        _Function(routine, uses, names, local_names, tags).definition
        for (routine, _), alike in groups.items()
        for uses in alike
        if len(uses) > 1
    ]
    return ["\n".join(_tag(call, name) for call, name in tags.items()), *functions]


def _uses(block: list[Statement], types: dict[str, str]) -> Iterator[tuple[str, _Use]]:
    types, runs = dict(types), list[tuple[str, list[Statement]]]()
    between: list[Statement] | None = None  # what has followed the last run's last call
    for statement in block:
        routine = routine_of([statement])
        if routine is None and between is not None:
            between.append(statement)
        elif routine and between is not None and runs[-1][0] == routine and not _is_over(runs[-1][1]):
            runs[-1][1].extend([*between, statement])
            between = []
        elif routine:
            runs.append((routine, [statement]))
            between = []
        elif routine == "":
            between = None
            counters = dict.fromkeys(_DECLARED.findall(statement.text), "int64_t")
            for inner in (statement.body or [], statement.otherwise):
                yield from _uses(inner, types | counters)
        if statement.declares:
            types[statement.declares] = statement.c_type
    for routine, run in runs:
        inside = _without_shared_declarations(block, run)
        if sum(1 for _ in every_statement(inside)) > 2:
            yield routine, _Use(block, inside, types)


def _is_over(run: list[Statement]) -> bool:
    """Two stretches of counter mode in a row are two uses."""
    return run[0].text.startswith("begin_counter_mode") and run[-1].text.startswith("end_counter_mode")


def _without_shared_declarations(block: list[Statement], run: list[Statement]) -> list[Statement]:
    """Tensors, and the values that later code needs too, move in front of the run."""
    start = block.index(run[0])
    later = {name for each in every_statement(block[start + len(run) :]) for name in mentions(each.text)}
    shared: list[Statement] = []
    for statement in reversed(run):
        if statement.declares and (statement.declares in later or "Tensor" in statement.c_type):
            shared.insert(0, statement)
            later |= mentions(statement.text)
    inside = [statement for statement in run if statement not in shared]
    block[start : start + len(run)] = shared + inside
    return inside


class _Function:
    def __init__(
        self, routine: str, uses: list[_Use], names: Names, avoid: set[str], tags: dict[str, str]
    ) -> None:
        self.uses, self.first, self.inner = uses, uses[0], Names(uses[0].own)
        while (name := names.new(routine)) in avoid:
            pass
        # Each hole has a word in each use. Holes that always have the same words are one parameter.
        holes = list(zip(*(use.holes for use in uses), strict=True))
        varying = [
            words for words in dict.fromkeys(holes) if len(set(words)) > 1 or words[0] in self.first.types
        ]
        instructions = [words for words in varying if self.first.kind_of(words[0]) == "instruction"]
        values = sorted(
            (words for words in varying if words not in instructions),
            key=lambda words: "Tensor" not in self.first.kind_of(words[0]),
        )
        self.parameters = {words: self.inner.new(self._hint(words)) for words in (*instructions, *values)}
        self.remaining = iter(holes)
        signature = f"__aicore__ inline void {name}({', '.join(map(self._declaration, values))})"
        self.definition = function(signature, self._body(self.first.statements))
        if instructions:
            listed = ", ".join(f"typename {self.parameters[words]}" for words in instructions)
            self.definition = f"template <{listed}>\n{self.definition}"
        for place, use in enumerate(uses):
            for call in (words[place] for words in instructions):
                tags[call] = tags.get(call) or names.new(call.partition("<")[0] + "Op")
            chosen = f"<{', '.join(tags[words[place]] for words in instructions)}>" if instructions else ""
            source = next((s.source for s in every_statement(use.statements) if s.source), "")
            start = use.block.index(use.statements[0])
            use.block[start : start + len(use.statements)] = [
                Statement(f"{name}{chosen}({', '.join(words[place] for words in values)});", source=source)
            ]

    def _hint(self, words: tuple[str, ...]) -> str:
        kind, named = self.first.kind_of(words[0]), [word for word in words if not word.isdigit()]
        if kind == "instruction":
            return next((family for family in ("BlockReduce", "WholeReduce") if family in words[0]), "Op")
        if "Tensor" not in kind:
            return _common_end(named) or named[0]
        text = "\n".join(each.text for each in every_statement(self.first.statements))
        writes = len(re.findall(rf"\({words[0]}\b", text))  # a call's first argument
        reads = len(re.findall(rf"\b{words[0]}\b", text)) - writes
        return (
            "scratch"
            if writes and reads and kind.startswith("Local") and self._is_scratch(words)
            else "dst"
            if writes
            else "src"
        )

    def _is_scratch(self, words: tuple[str, ...]) -> bool:
        """Whether the last call writes something else."""
        last = [each for each in every_statement(self.first.statements) if _IS_CALL.search(each.text)][-1]
        return not re.search(rf"\({words[0]}\b", last.text)

    def _declaration(self, words: tuple[str, ...]) -> str:
        kind = self.first.kind_of(words[0])
        return (
            f"const {kind}& {self.parameters[words]}"
            if "Tensor" in kind
            else f"{kind} {self.parameters[words]}"
        )

    def _body(self, statements: list[Statement]) -> list[Statement]:
        body = []
        for old in statements:
            new = replace(old, text=self._text(old.text), source="")
            new.body, new.otherwise = old.body and self._body(old.body), self._body(old.otherwise)
            body.append(new)
        return body

    def _text(self, text: str) -> str:
        words, is_generic = [], False
        for word in _WORD.split(text):
            kind = "" if word in self.first.own else self.first.kind_of(word)
            if name := kind and self.parameters.get(next(self.remaining)):
                word = f"{name}::call" if kind == "instruction" else name
                is_generic |= kind == "instruction"
            words.append(word)
        return "".join(words).replace(ONLY_VALUE, "") if is_generic else "".join(words)


def _common_end(names: Sequence[str]) -> str:
    """The last words that they all have: `calls`, of `max_calls` and `sum_calls`."""
    backwards = zip(*(reversed(name.split("_")) for name in names), strict=False)
    return "_".join(reversed([words[0] for words in takewhile(lambda each: len(set(each)) == 1, backwards)]))


def _tag(call: str, name: str) -> str:
    """An instruction as a type, since a template cannot take an overloaded function."""
    last = ONLY_VALUE if call in ("WholeReduceMax", "WholeReduceMin") else ""
    text = f"struct {name} {{ template <typename... A> __aicore__ static inline void call(A... a) "
    return "\n".join(wrap(text + f"{{ {call}(a...{last}); }} }};"))
