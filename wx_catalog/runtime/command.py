"""What the subcommands of `wx` and `python -m wx_training` share in reading their options."""

import sys
from typing import Any

from typer.core import TyperCommand


class Command(TyperCommand):
    """A command that warns of an option that is given twice, as only its last value counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in dict.fromkeys(given):
            takes_one_value = not option.multiple and not getattr(option, "is_flag", False)
            if takes_one_value and given.count(option) > 1:
                message = f"{option.opts[0]} takes one value, so all but the last are ignored."
                print(f"warning: {message}", file=sys.stderr, flush=True)
        return super().parse_args(ctx, args)
