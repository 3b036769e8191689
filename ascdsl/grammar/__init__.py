"""From `.asc` text to the tensor dialect."""
