"""Judges a comparison with the peers against the project's targets, one line each."""

import statistics
from collections.abc import Callable, Iterable

from collective_formulas import COLLECTIVE_FORMULAS, SCATTERS
from formulas import FORMULAS
from library_formulas import LIBRARY_FORMULAS
from results import Record, figure, on_gpu, present_peers, speedup

# These may meet their targets on the GPU with fast math.
FAST_MATH_ROWS = ["black_scholes", "distances", *SCATTERS]
STREAMING_ROWS = ["add", "bcast_add", "saxpy", "bcast_xyz", "bcast_odd", "tile_2d"]
NOISE = 0.01
# Rows of the first twenty have the tighter targets.
CORE_ROWS = list(FORMULAS)[:20]
PROGRAM_NOISE = 0.03
# On the GPU: percentages of the copy, and leads over the best peer.
SHARES = {"complex_chain": 80, "scan": 78, "scan_fused": 90, "scan_columns": 78, "bincount": 85}
COLLECTIVE_LEADS = {
    "extract": 2,
    "histogram": 2.5,
    "sort_rows": 1.3,
    "top_k": 4,
    "long_median": 3,
    "searchsorted": 2,
}
WORST_SHOWN = 6

Figures = dict[str, float | None]


def verdict(target: str, figures: Figures, *, least: float = 0, most: float | None = None) -> str:
    known = {name: value for name, value in figures.items() if value is not None}
    if not known:
        return f"not measured  {target}"
    worst_first = sorted(known, key=known.__getitem__, reverse=most is not None)
    misses = [n for n in worst_first if known[n] < least or (most is not None and known[n] > most)]
    shown = ", ".join(
        f"{n} {known[n]:.4g}".strip() for n in misses[:WORST_SHOWN] or worst_first[:1]
    )
    if not misses and len(known) > 1:
        shown = f"at worst {shown}"
    if len(misses) > WORST_SHOWN:
        shown += f" and {len(misses) - WORST_SHOWN} more"
    if len(known) < len(figures):
        shown += f" ({len(known)} of {len(figures)} measured)"
    return f"{'MISSED' if misses else 'met':<6} {target}: {shown}"


def with_fast_math(
    names: Iterable[str], value: Callable[[str, str], float | None], mode: str
) -> Figures:
    """The greater figure of the exact and the fast mode, for rows that were run in both."""
    return {
        name: max(filter(None, (value(name, m) for m in (mode, f"{mode}_fast"))), default=None)
        for name in names
    }


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def best_of(run: Record, peers: list[str], name: str) -> float | None:
    times = (figure(present_peers(run).get(peer, {}), name, "us") for peer in peers)
    return min(filter(None, times), default=None)


def geometric_mean(figures: Figures) -> Figures:
    known = list(filter(None, figures.values()))
    return {f"of {len(known)} rows": statistics.geometric_mean(known) if known else None}


def verdicts(run: Record) -> list[str]:
    rows = run["afc"]["default"]
    core = [name for name in rows if name in CORE_ROWS]
    others = [name for name in rows if name not in CORE_ROWS]

    def column(key: str, names: Iterable[str] = rows) -> Figures:
        return {name: figure(rows, name, key) for name in names}

    def share(name: str, mode: str) -> float | None:
        return figure(run["afc"].get(mode, {}), name, "copy_percent")

    def speedups(names: Iterable[str]) -> Figures:
        return with_fast_math(names, lambda name, mode: speedup(run, name, mode), "default")

    def memory_bound(names: list[str]) -> list[str]:
        return [name for name in names if rows[name].get("bound", "memory") == "memory"]

    excepted = ["conv3"] if on_gpu(run) else LIBRARY_FORMULAS
    level = [name for name in others if name not in excepted]
    lines = [
        verdict("every core row as fast as the best peer", speedups(core), least=1 - NOISE),
        verdict("every other row too", speedups(level), least=1 - PROGRAM_NOISE),
    ]
    small_us = figure(rows, "small_chain", "us")
    if not on_gpu(run):
        numpy_us = figure(present_peers(run).get("numpy", {}), "small_chain", "us")
        beside_numpy = {
            name: ratio(best_of(run, ["numpy", "scipy"], name), figure(rows, name, "us"))
            for name in rows
            if name in LIBRARY_FORMULAS
        }
        return [
            *lines,
            verdict(
                "streaming rows at 85% of memcpy", column("copy_percent", STREAMING_ROWS), least=85
            ),
            verdict("library rows within 10% of NumPy and SciPy", beside_numpy, least=0.9),
            verdict("small_chain as fast as NumPy", {"": ratio(numpy_us, small_us)}, least=1),
        ]

    for mode, width in (("default", "narrowest"), ("wide", "64-bit")):
        shares = with_fast_math(memory_bound(core), share, mode)
        lines.append(verdict(f"core rows at 93% of the copy, {width} indices", shares, least=93))
    untuned = speedups(name for name in rows if rows[name].get("untuned"))
    over_launch = ratio(small_us, figure(rows, "small_chain", "bare_launch_us"))
    # The first call of the others loads a library.
    generated = [name for name in rows if name not in LIBRARY_FORMULAS]
    first_calls = list(filter(None, column("first_cold_ms", generated).values()))
    median_first_call = statistics.median(first_calls) if first_calls else None
    repeatable = present_peers(run).get("torch.repeatable", {})
    over_repeatable = {
        n: ratio(figure(repeatable, n, "us"), figure(rows, n, "us")) for n in SCATTERS
    }
    streaming = memory_bound([name for name in others if name not in COLLECTIVE_FORMULAS | SHARES])
    return [
        *lines,
        verdict("others at 85% of it", column("copy_percent", streaming), least=85),
        *(
            verdict(f"{name} at {least}% of it", column("copy_percent", [name]), least=least)
            for name, least in SHARES.items()
        ),
        *(
            verdict(f"{name} {least} x the best peer", speedups([name]), least=least)
            for name, least in COLLECTIVE_LEADS.items()
        ),
        verdict("scatters 8 x the repeatable peer", over_repeatable, least=8),
        verdict("core's geometric mean 1.15 x", geometric_mean(speedups(core)), least=1.15),
        verdict("program rows' geometric mean 1.25 x", geometric_mean(untuned), least=1.25),
        verdict("max_plus 4.5 x the best peer", speedups(["max_plus"]), least=4.5),
        verdict("blur and correlate 2 x the best peer", speedups(["blur", "correlate"]), least=2),
        verdict("conv3 0.8 x the best peer", speedups(["conv3"]), least=0.8),
        verdict("small_chain within 1.5 bare launches", {"": over_launch}, most=1.5),
        verdict("median cold first call in 150 ms", {"": median_first_call}, most=150),
        verdict("every cold first call in 1 s", column("first_cold_ms", generated), most=1000),
        verdict("first call from disk in 5 ms", column("first_disk_ms", generated), most=5),
        verdict("core's memory within 1.01 x its arrays", column("peak_ratio", core), most=1.01),
    ]
