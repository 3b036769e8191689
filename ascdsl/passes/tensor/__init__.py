"""The passes that take tensor IR: maths, down to primitives and then to a loop nest."""
