"""The README's plot of the stream benchmark."""

import statistics

import matplotlib
from matplotlib.figure import Figure

LABELS = {
    "wx": "wx",
    "wx_first": "wx, first pass",
    "wx_cached": "wx, direct_io=False",
    "wx_compact": "wx, compact",
    "h5py": "h5py and threads",
    "dali": "DALI",
    "xbatcher": "xbatcher",
    "grain": "Grain, TensorStore",
    "anemoi": "anemoi-datasets",
}
TITLES = {
    "large": "8 channels, 721x1440",
    "small": "16 channels, 32x64",
    "realistic": "83 channels, options",
    "subset": "20 of 80 channels, 721x1440",
}


def draw(results, path):
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "wx", "font.size": 9})
    columns = [name for name in TITLES if any(case.startswith(name) for case in results)]
    figure = Figure(figsize=(4.2 * len(columns), 5), layout="constrained")
    grid = figure.add_gridspec(2, len(columns))
    for case, rates in results.items():
        workload, cache = case.split("/")
        if cache not in ("warm", "cold"):
            continue
        axes = figure.add_subplot(grid[int(cache == "cold"), columns.index(workload)])
        _panel(axes, rates, "disk" if cache == "cold" else "memcpy")
        axes.set_title(f"{TITLES[workload]}, {cache} (GB/s)", loc="left", fontsize=10)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {})


def _panel(axes, rates, limit_name):
    names = [name for name in LABELS if name in rates]
    medians = [statistics.median(rates[name]) for name in names]
    colours = ["#1f6fb2" if name.startswith("wx") else "#b4b4b4" for name in names]
    bars = axes.barh([LABELS[name] for name in names], medians, color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=2)
    limit = statistics.median(rates["limit"])
    axes.axvline(limit, color="#444444", linestyle="--", linewidth=1)
    axes.text(limit, len(names) - 0.8, f"{limit_name} {limit:.1f} ", ha="right", va="center")
    axes.set_xlim(0, 1.12 * max(limit, *medians))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
