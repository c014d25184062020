"""The catalog's commands, for people."""

import json
from typing import Any

from rich.filesize import decimal

from wx_assets.cli.output import show_table
from wx_catalog.errors import listing

_MOST_LINES = 20


def show_status(dataset: str, result: dict[str, Any]) -> None:
    if result["up_to_date"]:
        print(f"{dataset} is up to date, at version {result['version']}.")
        return
    state = f"is stale at version {result['version']}" if result["version"] else "is not built"
    print(f"{dataset} {state}.")
    show_table(
        ("asset", "why"), ((asset, ", ".join(why)) for asset, why in result["stale"].items())
    )
    _show_files(result["files"])
    _show_pairs(result["settings"], "default")
    if result["problem"]:
        print(f"A build would fail:\n{result['problem']}")
    else:
        read, written = decimal(result["source_bytes_to_read"]), decimal(result["bytes_to_write"])
        print(f"`wx build` would read {read} of sources, and write up to {written} of shards.")


def show_history(dataset: str, entries: list[dict[str, Any]]) -> None:
    print(f"{dataset}:" if entries else f"{dataset} is not built.")
    rows = [
        (
            entry["version"],
            entry["built"][:16].replace("T", " "),
            str(entry["steps"]),
            ", ".join(entry["changes"]),
            ", ".join(
                ["latest"] * entry["latest"]
                + ["removed"] * (not entry["kept"])
                + [f"tag {tag}" for tag in entry["tags"]]
                + [f"run {run}" for run in entry["runs"]]
            ),
        )
        for entry in entries
    ]
    if rows:
        show_table(("version", "built (UTC)", "steps", "changes", ""), rows)


def show_diff(result: dict[str, Any]) -> None:
    old, new = result["versions"]
    print(f"Both are version {old}." if old == new else f"From {old} to {new}:")
    _show_files(result["files"])
    _show_pairs(result["settings"], "default")
    if result["grid"]:
        print("  grid: {} -> {}".format(*result["grid"]))
    if result["static_changed"]:
        print("  static fields changed")
    for how, periods in result["times"].items():
        if periods:
            spans = (" to ".join(dict.fromkeys((p["first"], p["last"]))) for p in periods)
            print(f"  times {how} ({sum(p['steps'] for p in periods)}): {listing(spans, 5)}")
    for how, names in result["channels"].items():
        if names:
            print(f"  channels {how}: {listing(names)}")
    _show_pairs({f"split {name}": pair for name, pair in result["splits"].items()}, "none")
    _show_pairs({f"{kind} events": pair for kind, pair in result["events"].items()}, "none")
    if numbers := result["statistics"]:
        rows = ((n["channel"], n["name"], f"{n['old']:.8g}", f"{n['new']:.8g}") for n in numbers)
        show_table(("channel", "statistic", "old", "new"), rows)


def show_verified(dataset: str, result: dict[str, Any]) -> None:
    damaged, repaired = result["damaged"], result["repaired"]
    mended = f"; files repaired: {len(repaired)}" if repaired else ""
    state = f"damaged files: {len(damaged)}" if damaged else "no damage"
    print(f"{dataset}: {state}{mended} (read {decimal(result['bytes_read'])}).")
    for each in damaged[:_MOST_LINES]:
        print(f"  {each['path']}: {each['cause']}")
    if damaged:
        print(f"Versions concerned: {listing(result['versions'])}.")
        print("\n".join(result["advice"]))


def show_collected(dataset: str, result: dict[str, Any]) -> None:
    verb = "would free" if result["dry_run"] else "freed"
    print(f"{dataset}: {verb} {decimal(result['bytes_freed'])}.")
    rows = [(version, f"kept: {', '.join(why)}") for version, why in result["kept"].items()]
    gone = "would be removed" if result["dry_run"] else "removed"
    if rows := rows + [(version, gone) for version in result["removed"]]:
        show_table(("version", ""), rows)


def _show_files(files: dict[str, list[Any]]) -> None:
    for how, labels in files.items():
        if labels:
            names = (each if isinstance(each, str) else " -> ".join(each) for each in labels)
            print(f"  files {how}: {listing(names)}")


def _show_pairs(pairs: dict[str, list[Any]], absent: str) -> None:
    for key, pair in pairs.items():
        texts = (absent if v is None else v if isinstance(v, str) else json.dumps(v) for v in pair)
        print(f"  {key}: {' -> '.join(texts)}")
