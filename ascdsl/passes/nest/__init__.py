"""The passes that take nest IR: what is fused, how it is tiled, and on how many cores."""
