"""A parsed source file, and building each of its kernels as tensor IR."""

from collections.abc import Mapping

from xdsl.ir import Block

from ascdsl.dialects import flow
from ascdsl.dialects.base import Op, erase_unused, walk
from ascdsl.dialects.strides import make_strided
from ascdsl.errors import AscError
from ascdsl.grammar import imports, syntax
from ascdsl.grammar.declaration import Binding, Declaration
from ascdsl.grammar.emitter import Emitter
from ascdsl.grammar.evaluator import Evaluator
from ascdsl.grammar.facts import Facts, Learnt
from ascdsl.grammar.overflow import prevent_overflow
from ascdsl.grammar.signature import Signature
from ascdsl.grammar.source import Mistake, Refusal, Source, closest, did_you_mean


def parse(text: str, file: str = "<source>") -> "Program":
    return Program(Source(text, file))


class Program:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.file = imports.load(source)
        kernels = self.file.kernels
        if not kernels:
            example = "kernel double(x: f32[N]) -> (y: f32[N]) { y = 2 * x }"
            raise AscError(f"{source.file}: there is no kernel here; one looks like\n    {example}")
        defaults = Evaluator(self.file, Emitter(Block(), Facts()), kernels[0].at)
        try:
            self.kernels = {str(kernel.at): Declaration(kernel, defaults) for kernel in kernels}
        except Mistake as mistake:
            raise defaults.error(mistake) from None

    def build(self, name: str, bindings: Mapping[str, Binding] | None = None) -> flow.Kernel:
        """A kernel at the tensor level. Constants may be bound to values or to their text."""
        if name not in self.kernels:
            hint = did_you_mean(name, self.kernels) or f"; it has {', '.join(self.kernels)}"
            raise AscError(f"{self.source.file} has no kernel '{name}'{hint}")
        declaration = self.kernels[name]
        bound = declaration.bind(bindings or {})
        texts = tuple(
            (key, value if isinstance(value, str) else str(value).lower()) for key, value in bound.items()
        )
        facts, steps, at = Facts(), 0, declaration.syntax.at
        while True:
            kernel = flow.Kernel(
                title=name,
                bindings=texts,
                file=self.source.file,
                version=flow.FORMAT_VERSION,
                line=at.line or 0,
            )
            evaluator = Evaluator(self.file, Emitter(kernel.body, facts, steps), at)
            try:
                signature = Signature(declaration, bound, evaluator)
                evaluator.run(declaration.syntax.body)
                _check_assigned(declaration.syntax, evaluator)
                self._assemble(kernel, signature.ops, evaluator.b)
                signature.check_extents(kernel)
                prevent_overflow(kernel, evaluator.b)
                for parameter in (*declaration.syntax.inputs, *declaration.syntax.outputs):
                    tensor = evaluator.frames[0].tensors.get(parameter.at)
                    if tensor and flow.STRIDED in (parameter.layout, bound.get(parameter.at)):
                        make_strided(kernel, tensor.op)
                return kernel
            except Learnt:
                steps = evaluator.b.steps
            except Mistake as mistake:
                raise evaluator.error(mistake) from None

    def _assemble(self, kernel: flow.Kernel, parameters: list[Op], b: Emitter) -> None:
        """Drop unused values, and put the source lines, parameters and host code in front."""
        erase_unused(kernel.body)
        requirements = [
            flow.Require(condition=condition, message=message, line=line)
            for condition, (message, line) in b.requirements.items()
            if condition != 1
        ]
        host = [*parameters, *b.lets, *requirements, *b.trip_checks]
        lines = sorted({op.line for op in (kernel, *host, *walk(kernel.body))} - {0})
        sources = [flow.Source(text=self.source.code(line), line=line) for line in lines]
        assert kernel.body.first_op is not None
        kernel.body.insert_ops_before([*sources, *host], kernel.body.first_op)


def _check_assigned(kernel: syntax.Kernel, evaluator: Evaluator) -> None:
    frame = evaluator.frames[0]
    if all(tensor.op.role == "in" for tensor in frame.tensors.values()):
        raise Refusal(f"{kernel.at} has no result; pass it an inout tensor", kernel.at)
    for parameter in (*kernel.inputs, *kernel.outputs):
        tensor = frame.tensors.get(parameter.at)
        if tensor and tensor.op.role != "in" and not tensor.assigned_at:
            name, hint = parameter.at, ""
            if similar := closest(name, frame.locals):
                hint = f"; is the local '{similar}' a misspelling?"
            elif tensor.op.role == "inout":
                hint = f"; drop 'inout', or write {name} = {name} where it keeps its value"
            raise Mistake(f"the output '{name}' is never assigned{hint}", name)
        if tensor and tensor.has_gaps:
            raise Mistake(
                f"the slices assigned to '{parameter.at}' do not plainly hold each element once; "
                "start each where another ends, or declare it inout to keep the rest",
                parameter.at,
            )
