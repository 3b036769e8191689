"""How to compile, in a form that a command line can give and can be given back."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line imports this file before it needs the compiler
    from ascdsl.api.module import Module
    from ascdsl.dialects import flow
    from ascdsl.passes.plugins import Plugin


@dataclass(frozen=True)
class Settings:
    soc: str | None = None
    cores: int | None = None
    no_l2_bypass: bool = False
    plugin_files: tuple[str, ...] = ()
    print_after: tuple[str, ...] = ()

    @cached_property
    def plugins(self) -> tuple[Plugin, ...]:
        from ascdsl.passes.plugins import load_plugins

        return load_plugins(self.plugin_files)

    def loads(self, text: str, file: str = "<string>") -> Module:
        from ascdsl.api.module import loads

        return loads(
            text,
            file=file,
            soc=self.soc,
            cores=self.cores,
            l2_bypass=False if self.no_l2_bypass else None,
            plugins=self.plugins,
            after_each=self.print_ir,
        )

    def print_ir(self, name: str, kernel: flow.Kernel) -> None:
        """To standard error, if `print_after` asks for it after this pass or group."""
        from ascdsl.dialects.module import to_text
        from ascdsl.passes.pipeline import BUILT_IN

        only_a_group = name in {step.group for step in BUILT_IN} - {step.name for step in BUILT_IN}
        if name in self.print_after or ("all" in self.print_after and not only_a_group):
            print(f"// after {name}\n{to_text(kernel)}", file=sys.stderr)

    def words(self) -> list[str]:
        """The options that give these settings again, for a command that reproduces a failure."""
        words = ["--soc", self.soc] if self.soc else []
        words += ["--cores", str(self.cores)] if self.cores else []
        words += ["--no-l2-bypass"] if self.no_l2_bypass else []
        return words + [word for file in self.plugin_files for word in ("--load", file)]
