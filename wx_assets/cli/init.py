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
    name: Annotated[
        str | None, typer.Option(help="The dataset's name. Default: that of the source.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="A published model's data: weatherbench, graphcast-small, graphcast, pangu, sfno "
            "or aifs. Or a recipe's file."
        ),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Say what a source holds, and write a wx.yaml for it."""
    from wx_assets.init.inspection import init_project

    result = init_project(source, config, name, recipe)
    print_result(result, _show_source, as_json=as_json)
    if result["problem"]:
        sys.exit(f"error: {result['problem']}\nSet that in {result['config']}, and run `wx build`.")


def _show_source(result: dict[str, Any]) -> None:
    if "formats" in result:
        formats = [f"{name} ({count})" for name, count in result["formats"].items()]
        print(f"Found {', '.join(formats)}.")
    if "recipe" in result:
        _show_lacks(result)
    else:
        _show_variables(result)
    for name, cause in result["left_out"].items():
        print(f"Left out {name!r}, because {cause}.")
    if result["problem"]:
        warn(*result.get("warnings", ()))
        return
    _show_dataset(result)
    warn(*result["warnings"])
    print(f"Wrote {result['config']}, with the dataset {result['dataset']}. Next: wx build")


def _show_lacks(result: dict[str, Any]) -> None:
    """What of a recipe the source lacks, with a line for each cause."""
    from wx_assets.init.inspection import describe_lacks

    lacks = result["lacks"]
    if not lacks:
        print(f"The source gives all of the recipe {result['recipe']}.")
        return
    print(f"The source lacks {len(lacks)} field(s) of the recipe {result['recipe']}, left out:")
    for cause in dict.fromkeys(lacks.values()):
        channels = [channel for channel in lacks if lacks[channel] == cause]
        for phrase in describe_lacks(channels):
            print(f"  {phrase}: {cause}")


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
    steps = f"{result['steps']:,} steps of {result['step']}" if result["step"] else "one step"
    splits = [f"{name} {_describe_dates(dates)}" for name, dates in settings["splits"].items()]
    facts = {
        "Static:": ", ".join(result["static"]),
        "Grid:": result["grid"],
        "Period:": f"{' to '.join(result['period'])}, {steps}, {result['calendar']} calendar",
        "Gaps:": _describe_gaps(result["gaps"], result["gap_count"]),
        "Store:": f"{decimal(result['store_bytes'])} for {len(result['channels'])} channel(s)",
        "Splits:": "; ".join(splits),
    }
    for label, text in facts.items():
        if text:
            print(f"{label:8}{text}")
    if "compact_saving" in result:
        print(
            f"`encoding: compact` makes a sample {result['compact_saving']} times smaller, with "
            "the same values. See docs/reference/encodings.md."
        )


def _describe_gaps(gaps: list[list[str]], count: int) -> str:
    phrases = [" to ".join(gap) for gap in gaps[:_MAX_GAPS_SHOWN]]
    if count > _MAX_GAPS_SHOWN:
        phrases.append(f"{count - _MAX_GAPS_SHOWN} more")
    return ", ".join(phrases) or "none"


def _describe_dates(dates: Any) -> str:
    """A split's dates in words. wx.yaml holds [first, last], or a list of such ranges."""
    is_nested = isinstance(dates, list) and all(isinstance(each, list) for each in dates)
    ranges = dates if is_nested else [dates]
    if not all(isinstance(each, list) and len(each) == 2 for each in ranges):
        return str(dates)  # A recipe of the user's own may have another form.
    return ", ".join(f"{first} to {last}" if last else f"from {first}" for first, last in ranges)
