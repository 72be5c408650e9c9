"""Judges a comparison with the peers against the project's targets, one line each."""

import statistics
from collections.abc import Callable, Iterable

from results import Record, figure, on_gpu, present_peers, speedup

# These may meet their targets on the GPU with fast math.
FAST_MATH_ROWS = ["black_scholes", "distances"]
STREAMING_ROWS = ["add", "bcast_add", "saxpy", "bcast_xyz", "bcast_odd", "tile_2d"]
NOISE = 0.01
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


def verdicts(run: Record) -> list[str]:
    rows = run["afc"]["default"]

    def column(key: str, names: Iterable[str] = rows) -> Figures:
        return {name: figure(rows, name, key) for name in names}

    def share(name: str, mode: str) -> float | None:
        return figure(run["afc"].get(mode, {}), name, "copy_percent")

    speedups = with_fast_math(rows, lambda name, mode: speedup(run, name, mode), "default")
    lines = [verdict("every row as fast as the best peer", speedups, least=1 - NOISE)]
    small_us = figure(rows, "small_chain", "us")
    if not on_gpu(run):
        numpy_us = figure(present_peers(run).get("numpy", {}), "small_chain", "us")
        return [
            *lines,
            verdict(
                "streaming rows at 85% of memcpy", column("copy_percent", STREAMING_ROWS), least=85
            ),
            verdict("small_chain as fast as NumPy", {"": ratio(numpy_us, small_us)}, least=1),
        ]

    memory_bound = [name for name, row in rows.items() if row.get("bound", "memory") == "memory"]
    for mode, width in (("default", "narrowest"), ("wide", "64-bit")):
        shares = with_fast_math(memory_bound, share, mode)
        lines.append(verdict(f"93% of the copy, {width} indices", shares, least=93))
    known = list(filter(None, speedups.values()))
    mean = statistics.geometric_mean(known) if known else None
    over_launch = ratio(small_us, figure(rows, "small_chain", "bare_launch_us"))
    elementwise = [name for name, row in rows.items() if not row.get("reduces")]
    return [
        *lines,
        verdict(
            f"geometric mean of {len(known)} rows 1.15 x the best peer", {"": mean}, least=1.15
        ),
        verdict("max_plus 4.5 x the best peer", {"": speedups.get("max_plus")}, least=4.5),
        verdict("small_chain within 1.5 bare launches", {"": over_launch}, most=1.5),
        verdict("cold first call in 100 ms", column("first_cold_ms", elementwise), most=100),
        verdict("first call from disk in 5 ms", column("first_disk_ms"), most=5),
        verdict("memory within 1.01 x inputs and outputs", column("peak_ratio"), most=1.01),
    ]
