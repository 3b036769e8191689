"""Expressions over run-time extents and scalars: shapes, addresses, tilings and host maths."""
