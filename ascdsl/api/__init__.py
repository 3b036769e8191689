"""The Python interface, on which the commands are built too.

A `Module` is a file, and holds `Kernel`s. Binding a kernel's type variables and constants gives a
`Variant`, which is what gets compiled. Binding its arrays and numbers too gives an `Invocation`.
"""
