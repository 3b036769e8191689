"""The .asc language: parsing, type and shape checks, and building tensor IR.

source, asc.lark, layout, parser, syntax   text to a syntax tree
imports                                    a file, with the `fn`s of the files that it imports
program, declaration, signature            kernels and their parameters
evaluator, tensors, calls                  statements and expressions
arithmetic, reductions, views, operations  the built-ins, over values and conversions
emitter, facts                             the IR so far, and what the requirements imply
"""

from ascdsl.grammar.declaration import Declaration
from ascdsl.grammar.program import Program, parse

__all__ = ["Declaration", "Program", "parse"]
