"""Judges a comparison with the peers against the project's targets, one line each."""

import statistics
from collections.abc import Callable, Iterable

from catalog import WORKLOADS
from field_rows import FIELD_ROWS
from results import Record, figure, on_gpu, present_peers, speedup

STREAMING_ROWS = list(WORKLOADS)[:6]
NOISE, PROGRAM_NOISE = 0.01, 0.03  # of the core rows, and of the others
USUAL_SHARE = 85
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
    known = {name: WORKLOADS[name] for name in rows if name in WORKLOADS}
    core, library, programs, scatters, layers = (
        [name for name, row in known.items() if row.group == group]
        for group in ("core", "library", "program", "scatters", "layers")
    )
    fields = [name for name in known if known[name].group.endswith("fields")]
    others = [name for name in known if name not in [*core, *FIELD_ROWS]]

    def column(key: str, names: Iterable[str] = rows) -> Figures:
        return {name: figure(rows, name, key) for name in names}

    def share(name: str, mode: str) -> float | None:
        return figure(run["afc"].get(mode, {}), name, "copy_percent")

    def speedups(names: Iterable[str]) -> Figures:
        return with_fast_math(names, lambda name, mode: speedup(run, name, mode), "default")

    def memory_bound(names: list[str]) -> list[str]:
        return [name for name in names if known[name].bound == "memory"]

    slower = [name for name in others if (known[name].lead or 1) < 1]
    excepted = slower if on_gpu(run) else library + layers
    level = [name for name in others if name not in excepted]
    lines = [
        verdict("every core row as fast as the best peer", speedups(core), least=1 - NOISE),
        verdict("every other row too", speedups(level), least=1 - PROGRAM_NOISE),
        verdict("rows of other fields 0.8 x", speedups(fields), least=0.8),
        verdict("their geometric mean 1.4 x", geometric_mean(speedups(fields)), least=1.4),
    ]
    small_us = figure(rows, "small_chain", "us")
    if not on_gpu(run):
        numpy_us = figure(present_peers(run).get("numpy", {}), "small_chain", "us")
        beside_numpy = {
            name: ratio(best_of(run, ["numpy", "scipy"], name), figure(rows, name, "us"))
            for name in library
        }
        return [
            *lines,
            verdict(
                "streaming rows at 85% of memcpy", column("copy_percent", STREAMING_ROWS), least=85
            ),
            verdict("library rows within 10% of NumPy and SciPy", beside_numpy, least=0.9),
            verdict("layers within 1.3 x the best peer", speedups(layers), least=1 / 1.3),
            verdict("small_chain as fast as NumPy", {"": ratio(numpy_us, small_us)}, least=1),
        ]

    for mode, width in (("default", "narrowest"), ("wide", "64-bit")):
        shares = with_fast_math(memory_bound(core), share, mode)
        lines.append(verdict(f"core rows at 93% of the copy, {width} indices", shares, least=93))
    over_launch = ratio(small_us, figure(rows, "small_chain", "bare_launch_us"))
    # The first call of the others loads a library.
    generated = [name for name in rows if name not in library]
    first_calls = list(filter(None, column("first_cold_ms", generated).values()))
    median_first_call = statistics.median(first_calls) if first_calls else None
    repeatable = present_peers(run).get("torch.repeatable", {})
    over_repeatable = {
        n: ratio(figure(repeatable, n, "us"), figure(rows, n, "us")) for n in scatters
    }
    shares_wanted = {name: row.share for name, row in known.items() if row.share}
    leads_wanted = {name: row.lead for name, row in known.items() if row.lead}
    streaming = memory_bound([name for name in others if known[name].share is None])
    return [
        *lines,
        verdict(
            f"others at {USUAL_SHARE}% of it", column("copy_percent", streaming), least=USUAL_SHARE
        ),
        *(
            verdict(f"{name} at {least}% of it", column("copy_percent", [name]), least=least)
            for name, least in shares_wanted.items()
        ),
        *(
            verdict(f"{name} {least} x the best peer", speedups([name]), least=least)
            for name, least in leads_wanted.items()
        ),
        verdict("scatters 8 x the repeatable peer", over_repeatable, least=8),
        verdict("core's geometric mean 1.15 x", geometric_mean(speedups(core)), least=1.15),
        verdict(
            "program rows' geometric mean 1.25 x", geometric_mean(speedups(programs)), least=1.25
        ),
        verdict("small_chain within 1.5 bare launches", {"": over_launch}, most=1.5),
        verdict("median cold first call in 150 ms", {"": median_first_call}, most=150),
        verdict("every cold first call in 1 s", column("first_cold_ms", generated), most=1000),
        verdict("first call from disk in 5 ms", column("first_disk_ms", generated), most=5),
        verdict("core's memory within 1.01 x its arrays", column("peak_ratio", core), most=1.01),
    ]
