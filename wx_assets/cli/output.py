"""Results for people. Users' text is printed as it is, never as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(
        *(Column(name, overflow="fold") for name in header), box=None, padding=(0, 0, 0, 2)
    )
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def show_start(result: dict[str, Any]) -> None:
    if "formats" in result:
        kinds = (f"{kind} ({count})" for kind, count in result["formats"].items())
        print(f"Found {', '.join(kinds)}.")
    rows = [
        (name, facts["units"], ", ".join(f"{level:g}" for level in facts["levels"]))
        for name, facts in result.get("variables", {}).items()
        if name not in result["left_out"]
        and (facts["levels"] or name not in result["settings"].get("static", ()))
    ]
    if rows:
        show_table(("variable", "units", "levels" * any(row[2] for row in rows)), rows)
    for name, cause in result["left_out"].items():
        print(f"Left out {name!r}, because {cause}.")
    if result["problem"]:
        return
    static = sorted({*result["static"], *result["settings"].get("static", ())})
    gaps = [" to ".join(gap) for gap in result["gaps"][:3]]
    gaps += [f"{result['gap_count'] - 3} more"] * (result["gap_count"] > 3)
    steps = f"{result['steps']:,} steps of {result['step']}" if result["step"] else "one step"
    facts = {
        "Static": ", ".join(static),
        "Grid": result["grid"],
        "Period": f"{' to '.join(result['period'])}, {steps}, {result['calendar']} calendar",
        "Gaps": ", ".join(gaps) or "none",
        "Store": f"{decimal(result['store_bytes'])} for {len(result['channels'])} channel(s)",
        "Splits": "; ".join(
            f"{name} {_ranges(dates)}" for name, dates in result["settings"]["splits"].items()
        ),
    }
    print(*(f"{key + ':':8}{text}" for key, text in facts.items() if text), sep="\n")
    for warning in result["warnings"]:
        note(f"warning: {warning}")
    print(f"Wrote {result['config']}, with the dataset {result['dataset']}. Next: wx build")


def _ranges(dates: list[Any]) -> str:
    pairs = dates if isinstance(dates[0], list) else [dates]
    return ", ".join(f"{first} to {last}" if last else f"from {first}" for first, last in pairs)


def show_build(dataset: str, result: dict[str, Any]) -> None:
    read, written = decimal(result["source_bytes_read"]), decimal(result["bytes_written"])
    state = "is at" if result["latest"] else "keeps its latest, and also has"
    print(f"{dataset} {state} version {result['version']} (read {read}, wrote {written}).")
    rows = (
        (asset, each["version"], "reused" if each["reused"] else "built")
        for asset, each in result["artifacts"].items()
    )
    show_table(("asset", "version", ""), rows)


def show_training(result: dict[str, Any]) -> None:
    print(
        f"Run {result['run']} is at step {result['step']} with loss {result['loss']:.4f}, "
        f"on dataset version {result['dataset_version']}.\n"
        f"It waited for data {result['data_wait']:.1%} of the time.\nWeights: {result['path']}"
    )


def show_scores(result: dict[str, Any]) -> None:
    print(f"RMSE of run {result['run']} at step {result['step']}, on the split {result['split']}:")
    leads = (6, 24, max(each["lead_hours"] for each in result["scores"]))
    rows: dict[tuple[str, str], list[str]] = {}
    for each in result["scores"]:
        if each["lead_hours"] in leads:
            name = f"{each['channel']} ({each['units']})" if each["units"] else each["channel"]
            rows.setdefault((name, f"{each['lead_hours']:g} h"), []).append(f"{each['rmse']:.4g}")
    header = ("channel", "lead", "model", "persistence", "climatology")
    show_table(header, ((*key, *values) for key, values in rows.items()))
    print(f"Report: {result['report']}")


def show_lineage(result: dict[str, Any]) -> None:
    started, build, checkpoint = result["started"], result["build"], result["checkpoint"]
    print(f"Run {result['run']} on {result['dataset']}, started {_circumstances(started)}.")
    rows = [("scores", s["version"], f"{s['split']}, step {s['step']}") for s in result["scores"]]
    if model := result["model"]:
        rows.append(("model", model["version"], f"step {model['step']}"))
    if checkpoint:
        parent = checkpoint["parent"]
        origin = f", from step {parent['step']} of run {parent['run']}" if parent else ""
        rows.append(("checkpoint", checkpoint["params_hash"], f"step {checkpoint['step']}{origin}"))
    rows += [(asset, version, "") for asset, version in reversed(result["artifacts"].items())]
    show_table(("asset", "version", ""), rows)
    if checkpoint:
        print(f"Training settings: {json.dumps(checkpoint['settings'], ensure_ascii=False)}")
    print(f"Dataset settings: {json.dumps(build['settings'], ensure_ascii=False)}")
    print(f"Built {_circumstances(build)}, from:")
    for file in result["files"]:
        period = f" ({file['first']} to {file['last']})" if "first" in file else ""
        print(f"  {file.get('hash', '')}  {file['file']}{period}")


def _circumstances(facts: dict[str, Any]) -> str:
    revision = f" at git revision {facts['git_revision']}" if facts["git_revision"] else ""
    return f"{facts['built']} with wx {facts['wx']}{revision}"


def show_uses(dataset: str, uses: list[dict[str, Any]]) -> None:
    print(f"Runs on {dataset} that used it:" if uses else f"No run on {dataset} used it.")
    if uses:
        rows = ((u["run"], u["dataset_version"], u["file"], u["content_now"]) for u in uses)
        show_table(("run", "version", "as", "content now"), rows)


def show_bench(dataset: str, result: dict[str, Any]) -> None:
    readers, limit = result["readers"], result["limit"]
    print(
        f"{dataset}: {len(readers[0]['seconds'])} {result['cache']} passes of "
        f"{decimal(readers[0]['pass_bytes'])} to the {result['platform']}, "
        f"in batches of {result['batch_size']}. Times are in seconds."
    )
    rows = (
        (
            each["reader"],
            *(f"{each[key]:.3f}" for key in ("first_pass_seconds", "total", "median")),
            f"{each['mean']:.3f} ± {each['deviation']:.3f}",
            f"{each['gb_per_second']:.2f}",
            f"{each['gb_per_second'] / limit['gb_per_second']:.0%}",
        )
        for each in readers
    )
    show_table(("reader", "first pass", "total", "median", "mean", "GB/s", "of limit"), rows)
    print(f"The limit is {limit['name']}: {limit['gb_per_second']:.2f} GB/s.")
