"""What a backend is: its module has `prepare(kernel: flow.Kernel) -> Runner`."""

from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Called with every parameter's number and every tensor, by name. The arrays are C-contiguous and have
# the declared type and shape, a pack folded into one axis. Only a tensor with strides may have any shape, as
# a view whose elements lie where those say. It fills "out" and "inout" arrays in place, and raises AscError
# if a requirement or a check fails. One whose `undoes_failures` is true then leaves each "inout" as it was.
Runner = Callable[[Mapping[str, int | float], Mapping[str, Array]], None]

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "i16": np.dtype(np.int16),
    "u16": np.dtype(np.uint16),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i64": np.dtype(np.int64),
    "bool": np.dtype(np.bool_),
}
