"""A kernel as a `torch.library` operator. PyTorch is optional: only `Kernel.torch` imports this."""

from ascdsl.errors import AscError

try:
    from ascdsl.pytorch.operator import register
except ModuleNotFoundError as error:
    raise AscError(f'this needs PyTorch ({error}); in a clone of ascdsl: pip install ".[torch]"') from error

__all__ = ["register"]
