"""Compile a few lines of NumPy-like maths to Ascend C."""
