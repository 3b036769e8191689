"""Questions about IR that passes, backends and tools share. Nothing here changes an op."""
