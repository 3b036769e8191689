"""The lowering passes, one a file. `pipeline.py` puts them in order."""
