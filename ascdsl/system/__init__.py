"""What we ask of the machine that we run on: files, memory and signals."""
