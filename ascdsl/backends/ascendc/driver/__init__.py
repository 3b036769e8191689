"""What the `cpu` and `npu` backends share: a cache of builds, and a child process that runs one."""
