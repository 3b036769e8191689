"""The passes that take tile IR: layouts, buffers and instructions."""
