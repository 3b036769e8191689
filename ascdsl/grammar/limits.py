"""How large a program may be. Each limit is far above real use, and keeps a refusal quick."""

CHARACTERS = 1_000_000  # of a file and all that it imports
IMPORTS = 64  # files, directly or not
TOKENS = 50_000
NESTING = 100  # brackets, blocks, operators and `fn` calls inside one another
STEPS = 25_000  # names, numbers, operators and calls in one kernel, with every `fn` inlined
PARAMETERS = 256
RANK = 8
TYPE_COMBINATIONS = 256

TOO_LARGE_FOR_I64 = "this integer does not fit in i64"
