"""`wx init`, which says what a source holds and writes a first wx.yaml for it."""

import sys
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, print_result
from wx_assets.cli.output import show_table, warn

_MAX_GAPS_SHOWN = 3


def init(
    source: Annotated[str, typer.Argument(help="A folder, a file, a quoted pattern or a URL.")],
    name: Annotated[str | None, typer.Option(help="The dataset's. Default: the source's.")] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Say what a source holds, and write a wx.yaml for it."""
    from wx_assets.init.inspection import init_project

    result = init_project(source, config, name)
    print_result(result, _show_source, as_json=as_json)
    if result["problem"]:
        sys.exit(f"error: {result['problem']}\nSet that in {result['config']}, and run `wx build`.")


def _show_source(result: dict[str, Any]) -> None:
    if "formats" in result:
        formats = [f"{name} ({count})" for name, count in result["formats"].items()]
        print(f"Found {', '.join(formats)}.")
    _show_variables(result)
    for name, cause in result["left_out"].items():
        print(f"Left out {name!r}, because {cause}.")
    if result["problem"]:
        warn(*result.get("warnings", ()))
        return
    _show_dataset(result)
    warn(*result["warnings"])
    print(f"Wrote {result['config']}, with the dataset {result['dataset']}. Next: wx build")


def _show_variables(result: dict[str, Any]) -> None:
    """A table of the variables that become channels."""
    rows = []
    has_levels = False
    for name, variable in result.get("variables", {}).items():
        if name in result["left_out"]:
            continue
        if variable["levels"]:
            has_levels = True
        elif name in result["settings"].get("static", ()):
            continue
        levels = ", ".join(f"{level:g}" for level in variable["levels"])
        rows.append((name, variable["units"], levels))
    if rows:
        show_table(("variable", "units", "levels" if has_levels else ""), rows)


def _show_dataset(result: dict[str, Any]) -> None:
    """The dataset that the new wx.yaml would give, one fact to a line."""
    settings = result["settings"]
    static = sorted({*result["static"], *settings.get("static", ())})
    steps = f"{result['steps']:,} steps of {result['step']}" if result["step"] else "one step"
    splits = [f"{name} {_describe_dates(dates)}" for name, dates in settings["splits"].items()]
    facts = {
        "Static:": ", ".join(static),
        "Grid:": result["grid"],
        "Period:": f"{' to '.join(result['period'])}, {steps}, {result['calendar']} calendar",
        "Gaps:": _describe_gaps(result["gaps"], result["gap_count"]),
        "Store:": f"{decimal(result['store_bytes'])} for {len(result['channels'])} channel(s)",
        "Splits:": "; ".join(splits),
    }
    for label, text in facts.items():
        if text:
            print(f"{label:8}{text}")


def _describe_gaps(gaps: list[list[str]], count: int) -> str:
    phrases = [" to ".join(gap) for gap in gaps[:_MAX_GAPS_SHOWN]]
    if count > _MAX_GAPS_SHOWN:
        phrases.append(f"{count - _MAX_GAPS_SHOWN} more")
    return ", ".join(phrases) or "none"


def _describe_dates(dates: list[Any]) -> str:
    """A split's dates in words. wx.yaml holds [first, last], or a list of such ranges."""
    ranges = dates if isinstance(dates[0], list) else [dates]
    return ", ".join(f"{first} to {last}" if last else f"from {first}" for first, last in ranges)
