"""The plots of each benchmark's saved results. Each names the hardware."""

import io
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

from results import Record, distinct, figure, hardware, measured, present_peers

# Colours that stay apart under colour blindness. afc takes the first.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#999933"]
MARKERS = "os^vDPX*"
matplotlib.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "legend.frameon": False,
        "svg.fonttype": "none",  # text stays text, which keeps the files small
    }
)


def page(
    run: Record, title: str, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    plot = Figure((9, height), layout="constrained")
    plot.suptitle(title, fontweight="bold")
    plot.supxlabel(textwrap.fill(hardware(run), 150), fontsize=7, color="#555555")
    return plot, plot.subplots(rows, columns, squeeze=False, **options)


def select(rows: list[Record], **wanted: Any) -> list[Record]:
    return [row for row in rows if wanted.items() <= row.items()]


def values(rows: list[Record], key: str) -> np.ndarray:
    return np.array([row.get(key) for row in rows], float)


def plain_ticks(axis: Any) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def batched_add(run: Record, rows: list[Record]) -> Figure:
    sides = sorted(distinct(rows, "n"))
    plot, axes = page(run, "A + B: time and allocation by variant", 5.5, 2, len(sides), sharex=True)
    for (times, allocations), n in zip(axes.T, sides, strict=True):
        for i, variant in enumerate(distinct(rows, "variant")):
            cases = select(rows, n=n, variant=variant)
            # Lines that coincide stay visible, since each marker is smaller than the last.
            style = {"marker": MARKERS[i], "markersize": 9 - 1.6 * i, "label": variant}
            times.loglog(values(cases, "batch"), values(cases, "us"), **style)
            allocations.plot(values(cases, "batch"), values(cases, "alloc_megabytes"), **style)
        times.set_title(f"N = {n}")
        times.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        allocations.set(xlabel="batch", xticks=distinct(rows, "batch"))
        plain_ticks(times.yaxis)
        plain_ticks(allocations.xaxis)
    axes[0, 0].set_ylabel("µs")
    axes[1, 0].set_ylabel("MB allocated")
    axes[1, 0].legend()
    return plot


def grid(run: Record, title: str, cells: dict[tuple[str, str], Record], label: str) -> Figure:
    """A heat map of the share of the copy limit, with `label` formatted in each cell."""
    lines, columns = (list(dict.fromkeys(key[i] for key in cells)) for i in (0, 1))
    line_height = 0.42 if "\n" in label else 0.24
    plot, [[axes]] = page(run, title, 1.4 + line_height * len(lines))
    shares = np.full((len(lines), len(columns)), np.nan)
    for (line, column), row in cells.items():
        y, x = lines.index(line), columns.index(column)
        shares[y, x] = row["copy_percent"]
        colour = "white" if shares[y, x] > 75 else "black"
        axes.text(x, y, label.format(**row), ha="center", va="center", color=colour, fontsize=8)
    image = axes.imshow(shares, cmap="YlGnBu", vmin=30, vmax=105, aspect="auto")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(lines)), lines)
    plot.colorbar(image, label="% of the copy limit")
    return plot


def index_types(run: Record, rows: list[Record]) -> Figure:
    form = "{access}, {division}, {index_bits}-bit"
    cells = {(form.format(**row), row["name"]): row for row in rows}
    return grid(run, "Access, division and index width", cells, "{us:.0f} µs\n{copy_percent:.0f}%")


def sweep(run: Record, rows: list[Record]) -> Figure | None:
    cells = {(row["name"], row["perturbation"]): row for row in rows if row["copy_percent"]}
    return grid(run, "Perturbed workloads", cells, "{copy_percent:.0f}") if cells else None


def saxpy(run: Record, rows: list[Record]) -> Figure:
    plot, [[rates], [shares]] = page(
        run, "3.1415 * x + y across sizes", 5, 2, sharex=True, height_ratios=[2, 1]
    )
    sizes = values(rows, "n") / 2**20
    whole = sizes == sizes.round()
    for label, key in (("afc", "gbps"), ("hand-written", "native_gbps"), ("cuBLAS", "cublas_gbps")):
        if key in rows[0]:
            rates.plot(sizes[whole], values(rows, key)[whole], ".-", markersize=3, label=label)
    rates.axhline(run["copy_gbps"], color="grey", linestyle=":", label="copy limit")
    rates.set_ylabel("GB/s")
    rates.secondary_yaxis("right", functions=(lambda y: y / 6, lambda y: y * 6)).set_ylabel(
        "GFLOP/s"
    )
    rates.legend(ncols=4)
    percent = values(rows, "native_percent")
    shares.plot(sizes[~whole], percent[~whole], "x", markersize=3, color=COLOURS[3], label="n ± 1")
    shares.plot(sizes[whole], percent[whole], ".", markersize=4, color=COLOURS[0], label="n")
    shares.axhline(100, color="grey", linewidth=0.5)
    shares.set(xlabel="n / 2^20", ylabel="% of hand-written")
    shares.legend(ncols=2)
    return plot


def peers(run: Record) -> Figure:
    """A line for each workload and a mark for each library."""
    ours = run["afc"]["default"]
    names = list(ours)
    plot, [axes] = page(
        run,
        "afc and its peers",
        2 + 0.23 * len(names),
        1,
        4,
        sharey=True,
        width_ratios=[4.2, 3.2, 2.8, 4.2],
    )
    panels = {
        "us": "time over afc's",
        "copy_percent": "% of the copy limit",
        "peak_ratio": "peak memory over\ninputs and outputs",
        "first_cold_ms": "first call, ms",
    }
    for panel, (key, label) in zip(axes, panels.items(), strict=True):
        for i, (who, records) in enumerate({"afc": ours, **present_peers(run)}.items()):
            marks = np.array([figure(records, name, key) for name in names], float)
            if key == "us":
                marks /= np.array([figure(ours, name, key) for name in names], float)
            panel.plot(
                marks,
                range(len(names)),
                MARKERS[i],
                markersize=5,
                alpha=0.85,
                label=who,
                zorder=3 if i else 4,
            )
        panel.set_xlabel(label)
        panel.grid(axis="y", color="#eeeeee")
        if key == "first_cold_ms":
            panel.set_xscale("symlog", linthresh=10, linscale=0.5)
        elif key != "copy_percent":
            panel.set_xscale("log", base=2)
        plain_ticks(panel.xaxis)
    axes[0].axvline(1, color="grey", linewidth=0.5)
    axes[1].set_xlim(left=0)
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    plot.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    return plot


PLOTS: dict[str, Callable[[Record, list[Record]], Figure | None]] = {
    maker.__name__: maker for maker in (batched_add, index_types, sweep, saxpy)
}


def plot_of(run: Record) -> Figure | None:
    if run["benchmark"] == "peers":
        return peers(run)
    maker, rows = PLOTS.get(run["benchmark"]), measured(run)
    return maker(run, rows) if maker and rows else None


def save(plot: Figure, path: Path) -> None:
    plot.savefig(path, dpi=100, metadata={"Date": None} if path.suffix == ".svg" else None)


def as_svg(plot: Figure) -> str:
    text = io.StringIO()
    plot.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]
