"""The passes that take tensor IR: maths, down to primitives and then to a loop nest.

Those that rewrite maths are lists of `patterns.Pattern`s, which match and build ops as `terms.Term`s.
"""
