"""From the files given with `-i` to a kernel's arguments."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import click

from ascdsl.api.conversion import element_type, infer_types
from ascdsl.api.kernel import Kernel
from ascdsl.api.packs import fold, unfold
from ascdsl.api.values import Value, is_absent, number, suggestion
from ascdsl.backends.runner import Array
from ascdsl.cli.arrays import format_of, read_file, read_raw
from ascdsl.cli.options import Inputs, split_key
from ascdsl.dialects.base import dtype_of
from ascdsl.errors import AscError
from ascdsl.symbolic.expr import Symbol, evaluate, symbols


def read_arguments(kernel: Kernel, inputs: Inputs, defines: Mapping[str, Value]) -> dict[str, Array]:
    declared = kernel.definition.inputs
    arrays: dict[str, Array] = {}
    raw: dict[str, str] = {}
    for name, text in inputs:
        path, key = split_key(text)
        if name is None and (key or format_of(path) not in ("npz", "safetensors")):
            name = _implied_name(kernel, key or Path(path).stem, text)
        if name is not None and name not in declared:
            raise click.UsageError(f"-i: '{kernel.name}' has no input '{name}'{suggestion(name, declared)}")
        if name is not None and format_of(path) == "bin":
            found, files = {}, {name: path}
        elif name is not None:
            found, files = {name: read_file(path, partial(_one, path, name, key)).popitem()[1]}, {}
        else:
            named = {other for other, _ in inputs} | defines.keys()
            found, files = read_file(path, partial(_known, path, [n for n in declared if n not in named])), {}
        if twice := {*found, *files} & {*arrays, *raw, *defines}:
            raise click.UsageError(f"-i: '{min(twice)}' is given twice")
        arrays |= found
        raw |= files
    optional = [name for name in kernel.definition.optional if is_absent(defines.get(name))]
    if missing := [n for n, dtype in declared.items() if dtype and n not in (*arrays, *raw, *optional)]:
        raise click.UsageError(f"'{kernel.name}' needs {' '.join(f'-i {name}=FILE' for name in missing)}")
    absent = {name: "None" for name in optional if name not in arrays | raw}
    return arrays | _read_raw_files(kernel, raw, arrays, {**defines, **absent}) if raw else arrays


def _implied_name(kernel: Kernel, name: str, text: str) -> str:
    tensors = [name for name, dtype in kernel.definition.inputs.items() if dtype]
    required = [tensor for tensor in tensors if tensor not in kernel.definition.optional] or tensors
    if name not in tensors and len(required) != 1:
        raise click.UsageError(
            f"-i: say which input {text} is, as NAME={text}; choose from {', '.join(tensors)}"
        )
    return name if name in tensors else required[0]


def _one(path: str, name: str, key: str | None, held: Sequence[str]) -> Sequence[str]:
    if (key or name) in held:
        return [key or name]
    if len(held) == 1 and key is None:
        return held
    raise AscError(f"{path} has no array '{key or name}'; {_holds(held)}. Pick one with -i {name}={path}:KEY")


def _known(path: str, wanted: Sequence[str], held: Sequence[str]) -> Sequence[str]:
    if names := [name for name in wanted if name in held]:
        return names
    raise AscError(
        f"{path} has none of the inputs {', '.join(wanted)}; {_holds(held)}. Use -i NAME={path}:KEY"
    )


def _holds(names: Sequence[str]) -> str:
    return f"it holds {', '.join(names[:8]) or 'nothing'}" + ", ..." * (len(names) > 8)


def _read_raw_files(
    kernel: Kernel, files: Mapping[str, str], arrays: Mapping[str, Array], defines: Mapping[str, Value]
) -> dict[str, Array]:
    """A raw file's type and shape come from the kernel, `-D`, the other inputs and the file's size."""
    tensors = {name: array for name, array in arrays.items() if kernel.definition.inputs[name]}
    given = {**defines, **{name: array for name, array in arrays.items() if name not in tensors}}
    dtypes = {name: element_type(array.dtype) for name, array in tensors.items()}
    variant = kernel.variant(given | infer_types(kernel.definition, dtypes, given))
    if scalars := files.keys() - variant.tensors.keys():
        raise click.UsageError(f"-i: '{min(scalars)}' is not a tensor; give it with -D")
    shapes, packs = fold(variant, {name: array.shape for name, array in tensors.items()})
    known = {
        name: number(name, op.kind, given[name]) for name, op in variant.parameters.items() if name in given
    }
    flat = {name: read_raw(path, dtype_of(variant.tensors[name].result)) for name, path in files.items()}
    while waiting := [name for name in files if name not in shapes]:
        for name, shape in shapes.items():
            pairs = zip(variant.declared[name], shape, strict=True)
            known = {axis.name: extent for axis, extent in pairs if isinstance(axis, Symbol)} | known
        open_axes = {n: [a for a in variant.declared[n] if symbols(a) - known.keys()] for n in waiting}
        name = min(waiting, key=lambda name: len(open_axes[name]))
        if len(open_axes[name]) > 1:
            wanted = sorted(frozenset().union(*map(symbols, open_axes[name])) - known.keys())
            options = " ".join(f"-D {extent}=..." for extent in wanted)
            raise AscError(f"{files[name]} is raw data and does not say its shape; give {options}")
        extents = [None if a in open_axes[name] else int(evaluate(a, known)) for a in variant.declared[name]]
        size, others = flat[name].size, math.prod(extent for extent in extents if extent is not None)
        shapes[name] = tuple(size // max(others, 1) if extent is None else extent for extent in extents)
        if math.prod(shapes[name]) != size:
            shape_text = ", ".join(str(open_axes[name][0] if n is None else n) for n in extents)
            raise AscError(
                f"{files[name]} holds {size} {element_type(flat[name].dtype)} elements, "
                f"which do not make the shape [{shape_text}] of '{name}'"
            )
    return {name: array.reshape(unfold(variant, name, shapes[name], packs)) for name, array in flat.items()}
