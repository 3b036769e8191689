"""From the user's arrays to the element types that a kernel declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ascdsl.api.definition import Definition
from ascdsl.backends.reference import casts
from ascdsl.backends.runner import NUMPY_TYPES, Array
from ascdsl.dtypes import FLOATS, INTEGERS
from ascdsl.errors import AscError
from ascdsl.system.memory import require_memory

_NAMES = {dtype: name for name, dtype in NUMPY_TYPES.items()}
_WIDE = ("float64", "i64")  # what NumPy makes by default, so these say little about the type wanted


def element_type(dtype: np.dtype[Any]) -> str:
    """Our name for a NumPy type, or else NumPy's."""
    return _NAMES.get(dtype.newbyteorder("=")) or _NAMES.get(dtype) or dtype.name


def as_array(name: str, value: Any) -> Array:
    if value is None:
        raise AscError(f"'{name}' must be an array, not None")
    if np.ma.is_masked(value):
        raise AscError(f"'{name}' is a masked array; fill it first")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AscError(f"'{name}' is not an array: {error}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise AscError(f"'{name}' must be an array of real numbers, not of {array.dtype.name}")
    return array


def infer_types(
    definition: Definition, dtypes: Mapping[str, str], given: Mapping[str, Any]
) -> dict[str, str]:
    """The type variables that `given` leaves open and that these tensors' element types decide."""
    inferred = {}
    for variable, types in definition.type_variables.items():
        users = {name: dtype for name, dtype in dtypes.items() if definition.inputs[name] == variable}
        if variable in given or not users:
            continue
        deciding = {name: dtype for name, dtype in users.items() if dtype not in _WIDE} or users
        (first, dtype), *others = deciding.items()
        for other, other_dtype in others:
            if other_dtype != dtype and dtype not in _WIDE:
                raise AscError(
                    f"'{first}' is {dtype} and '{other}' is {other_dtype}, but both must be {variable}"
                )
        if dtype in _WIDE and dtype not in types:
            alike = (*INTEGERS, *FLOATS) if "float64" in deciding.values() else (*FLOATS, *INTEGERS)
            dtype = next((widest for widest in reversed(alike) if widest in types), dtype)
        if dtype not in types:
            raise AscError(
                f"'{first}' is {dtype}, but {variable} of '{definition.name}' is {' or '.join(types)}"
            )
        inferred[variable] = dtype
    return inferred


def convert(name: str, array: Array, dtype: str, *, inout: bool = False) -> Array:
    """A dense array of the given type. float64 may be rounded; any other value must stay as it is.

    So must every value of an `inout`, because those that the kernel does not write come back too.
    """
    found, target = element_type(array.dtype), NUMPY_TYPES[dtype]
    if lies_as(array, dtype) and array.flags.c_contiguous:
        return array
    scratch = target.itemsize if found == dtype else 32 if dtype == "bf16" else 24  # bytes an element
    require_memory(array.size * scratch, f"converting '{name}'")
    if found == dtype:
        return array.astype(target, order="C")
    roundable = found in ("float64", "float128") and dtype in FLOATS
    with np.errstate(all="ignore"):
        if roundable and not inout:
            result = np.asarray(casts.convert(_as_float64(array), dtype), order="C")
            lost = np.isinf(result) & np.isfinite(array)
        else:
            result, lost = _cast(array, target)
    if lost.any():
        advice = f"; an inout is never rounded, so convert it to {dtype} first" if roundable and inout else ""
        raise AscError(
            f"'{name}' must be {dtype}, but it is {found} and "
            f"{_first(name, array, lost)} does not fit {dtype}{advice}"
        )
    return result


def lies_as(array: Array, dtype: str) -> bool:
    """Whether a kernel could read this very memory as that type."""
    return bool(array.dtype == NUMPY_TYPES[dtype] and array.flags.aligned)


def convert_back(name: str, result: Array, dtype: np.dtype[Any]) -> Array:
    """An `inout`'s new values, in the type of the caller's array."""
    if result.dtype == dtype:
        return result
    with np.errstate(all="ignore"):
        converted, lost = _cast(result, dtype)
    if lost.any():
        raise AscError(
            f"'{name}' is updated in place with {_first(name, result, lost)}, "
            f"which its {element_type(dtype)} cannot hold"
        )
    return converted


def _cast(array: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The array in another type, and where that changed a value."""
    result = array.astype(dtype, order="C")
    # The way back misses a wrapped sign, and float64 misses the low bits of an i64.
    changed = (result.astype(array.dtype) != array) | (result.astype(float) != array.astype(float))
    return result, changed & ((result == result) | (array == array))


def _as_float64(array: Array) -> Array:
    """A long double is rounded to odd, which never makes a tie of the rounding that follows."""
    near = array.astype(np.float64, copy=False)
    if array.itemsize == near.itemsize:
        return near
    other = np.nextafter(near, np.where(array > near, np.inf, -np.inf))
    return np.where((near == array) | (near.view(np.int64) % 2 == 1), near, other)


def _first(name: str, array: Array, where: Array) -> str:
    index = tuple(map(int, np.unravel_index(np.argmax(where), array.shape)))
    return f"{name}{list(index)} = {array[index]!s}"
