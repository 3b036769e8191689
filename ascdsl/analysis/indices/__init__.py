"""Affine arithmetic on the indices of loops: their domains and bounds, and the addresses that they give."""
