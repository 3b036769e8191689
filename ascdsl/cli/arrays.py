"""Arrays in files: `.npy`, `.npz`, `.safetensors` and raw `.bin`. Nothing is ever unpickled."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import ml_dtypes
import numpy as np
import safetensors.numpy

from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dtypes import BYTES
from ascdsl.errors import AscError
from ascdsl.system.files import Content, FilePath, reporting
from ascdsl.system.memory import require_memory

Choose = Callable[[Sequence[str]], Sequence[str]]  # from the names in a file, those to read

_DAMAGE = (
    ValueError,
    TypeError,
    AttributeError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
)
_SAFETENSORS_TYPES: dict[str, str | type] = {
    "BOOL": "?", "U8": "u1", "U16": "u2", "U32": "u4", "U64": "u8", "I8": "i1", "I16": "i2", "I32": "i4",
    "I64": "i8", "F16": "f2", "F32": "f4", "F64": "f8", "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2, "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}  # fmt: skip


def format_of(path: FilePath) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def read_file(path: FilePath, choose: Choose = list) -> dict[str, Array]:
    """The arrays of a file, by name. A `.npy` file's one array has the file's name."""
    if (reader := _READERS.get(format_of(path))) is None:
        raise AscError(f"cannot read {path}: arrays come as .npy, .npz, .safetensors or raw .bin")
    with reporting("read", path), _reporting_damage(path):
        arrays = reader(Path(path), choose)
    # This is how np.save stores bf16, for which NumPy has no name.
    return {
        name: a.view(NUMPY_TYPES["bf16"]) if a.dtype == np.dtype("V2") else a for name, a in arrays.items()
    }


def read_raw(path: FilePath, dtype: str) -> Array:
    """The elements of a headerless little-endian file, as `ndarray.tofile` writes it."""
    with reporting("read", path):
        if (size := os.path.getsize(path)) % BYTES[dtype]:
            raise AscError(f"{path} has {size} bytes, which is not a whole number of {dtype} elements")
        require_memory(size, f"reading {path}")
        return np.fromfile(path, np.uint8) != 0 if dtype == "bool" else np.fromfile(path, NUMPY_TYPES[dtype])


def array_files(arrays: Mapping[str, Array], format: str) -> Content:
    """One file's content, for `files.write_files`. A `.npy` or `.bin` file holds one array."""
    return partial(_WRITERS[format], arrays)


@contextmanager
def _reporting_damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError) as error:
        cause = f"it is damaged, cut short or not a .{format_of(path)} file ({error})"
        if "object" in str(error).lower() and isinstance(error, ValueError):
            cause = "it holds Python objects, and nothing is unpickled"
        raise AscError(f"cannot read {path}: {cause}") from None


def _read_npy(path: Path, choose: Choose) -> dict[str, Array]:
    return {name: np.asarray(np.lib.format.open_memmap(path, "r")) for name in choose([path.stem])}


def _read_npz(path: Path, choose: Choose) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        names = choose(list(members))
        require_memory(sum(members[name].file_size for name in names), f"reading {path}")
        return {
            name: np.lib.format.read_array(archive.open(members[name]), allow_pickle=False) for name in names
        }


def _read_safetensors(path: Path, choose: Choose) -> dict[str, Array]:
    """The library only checks the file, because it cannot give FP8 to NumPy."""
    with safetensors.safe_open(path, framework="np") as checked:
        names = choose(checked.keys())
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    data = np.asarray(np.memmap(path, np.uint8, "r"))[start:]
    arrays = {}
    for name in names:
        entry = header[name]
        if (dtype := _SAFETENSORS_TYPES.get(entry["dtype"])) is None:
            raise AscError(
                f"cannot read {path}: '{name}' has the type {entry['dtype']}, which is not supported"
            )
        arrays[name] = data[slice(*entry["data_offsets"])].view(dtype).reshape(entry["shape"])
    return arrays


def _write_npy(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    """bf16 goes out as f32, which holds it exactly and which any NumPy can read."""
    ((name, array),) = arrays.items()
    portable = array.astype(np.float32) if array.dtype == NUMPY_TYPES["bf16"] else array
    portable = np.asarray(portable, order="C")
    # NumPy's own writer goes around `file`, through a C stream whose last error it ignores.
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(portable))
    _write_raw({name: portable}, file)


def _write_npz(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    with zipfile.ZipFile(file, "w") as archive:  # np.savez cannot save an array called "file"
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy({name: array}, member)  # type: ignore[arg-type]


def _write_safetensors(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    file.write(safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()}))


def _write_raw(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    (array,) = arrays.values()
    file.write(array.reshape(-1).view(np.uint8).data)


_READERS = {"npy": _read_npy, "npz": _read_npz, "safetensors": _read_safetensors}
_WRITERS = {"npy": _write_npy, "npz": _write_npz, "safetensors": _write_safetensors, "bin": _write_raw}
