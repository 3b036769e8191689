"""The lowering passes, in a folder for the level of IR that each takes. `pipeline.py` puts them in order."""
