"""Element types, by name. Nothing here imports NumPy, so that `compile` need not."""

FLOATS = ("f16", "bf16", "f32")
INTEGERS = ("i8", "u8", "i16", "i32", "i64")
LANGUAGE_TYPES = (*FLOATS, *INTEGERS, "bool")

# u16 and u32 exist only in vec IR, as views for bitwise instructions.
BYTES = {
    "f16": 2, "bf16": 2, "f32": 4, "i8": 1, "u8": 1,
    "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8, "bool": 1,
}  # fmt: skip

# The types that a matrix product takes, and those in which it sums them.
SUMMED_IN = {"f16": "f32", "bf16": "f32", "f32": "f32", "i8": "i32"}

MAX_EXTENT = 2**62
MAX_ELEMENTS = 2**56  # of a tensor, so that offsets in bytes, or in bits, fit 64 bits
MAX_STRIDE = 2**40  # in elements, so that a whole tile of such steps fits too

F32_MAX = 3.4028234663852886e38
F32_MIN_NORMAL = 2.0**-126


def integer_range(dtype: str) -> tuple[int, int]:
    """The lowest and highest value of an integer type."""
    bits = 8 * BYTES[dtype]
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def fractal_of(dtype: str) -> tuple[int, int]:
    """The rows and columns of one fractal of FRACTAL_NZ, as torch_npu stores it."""
    return 16, 32 if BYTES[dtype] == 1 else 16
