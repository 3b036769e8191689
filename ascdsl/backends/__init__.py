"""Everything that runs or prints a program."""
