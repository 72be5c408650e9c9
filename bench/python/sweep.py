"""Looks for cliffs: runs each workload with its sizes, alignment, dtype, layout and data perturbed.
Shows the percentage of the copy limit, or the time where memory is not the bound."""

from dataclasses import replace

from problems import Problem, Variation, Workload
from results import Record, measured
from session import Session, parse_flags, some_of
from tables import as_line

PERTURBATIONS = {
    "plus_1": Variation(grow=1),
    "minus_1": Variation(grow=-1),
    "prime": Variation(prime=True),
    "unaligned": Variation(unaligned=True),
    **{dtype: Variation(dtype=dtype) for dtype in ("f64", "f16")},
    "reversed": Variation(reversed=True),
    "transposed": Variation(transposed=True),
    "tenth": Variation(shrink=10),
    **{p: Variation(pattern=p) for p in ("random", "ascending", "descending", "equal", "skewed")},
}
# Below this size, launches and caches set the time.
LEAST_JUDGED_MB, LEAST_GOOD_PERCENT, WORST_SHOWN = 100, 80, 8


def changes(name: str, row: Workload) -> bool:
    change = PERTURBATIONS[name]
    if change.pattern:
        return row.depends_on_data
    has_axes = "," in row.operands[0].shape
    return name not in row.unswept.split() and (has_axes or name not in ("reversed", "transposed"))


def cell(row: Record) -> str:
    if "us" not in row:
        return "failed" if "failed" in row else "skipped"
    time = f"{row['us']:.1f}us" if row["us"] < 1e3 else f"{row['us'] / 1e3:.1f}ms"
    return f"{row['copy_percent']:.0f}" if row["copy_percent"] else time


def findings(rows: list[Record]) -> list[str]:
    usual = {row["name"]: row["us"] for row in rows if row["perturbation"] == "random"}
    slower = [(row["us"] / usual[row["name"]], row["case"]) for row in rows
              if row["name"] in usual and PERTURBATIONS[row["perturbation"]].pattern]  # fmt: skip
    lines = [f"The hardest data, {case}, take {ratio:.2f} times as long as random ones."
             for ratio, case in sorted(slower)[-1:]]  # fmt: skip
    judged = [row for row in rows if row["copy_percent"] and row["megabytes"] > LEAST_JUDGED_MB]
    cliffs = sum(row["copy_percent"] < LEAST_GOOD_PERCENT for row in judged)
    lines += [f"{cliffs} of {len(judged)} cases bound by memory and above {LEAST_JUDGED_MB} MB "
              f"fall below {LEAST_GOOD_PERCENT}%. The worst:"] * bool(judged)  # fmt: skip
    worst = sorted(judged, key=lambda row: row["copy_percent"])[:WORST_SHOWN]
    form = "  {case:24} {copy_percent:5.1f}% {us:9.1f} us, kernels: {launches}"
    return lines + [form.format(**row) for row in worst]


def main() -> None:
    perturbations = some_of(PERTURBATIONS, "the changes to try")
    flags = parse_flags("sweep", __doc__, perturbations=perturbations, batch_us={"default": 4000})
    chosen = {name: PERTURBATIONS[name] for name in flags.perturbations}
    with Session(flags) as session:
        workloads = [problem.workload for problem in session.problems()]
        workloads = [row for row in workloads if row.unswept != "all"]
        problems = session.solve([
            Problem(row, session.device, replace(change, shrink=change.shrink * flags.shrink), name)
            for row in workloads for name, change in chosen.items() if changes(name, row)
        ])  # fmt: skip
        widths = [max(len(name), 7) for name in ["", *chosen]]
        session.say(as_line(["% of the copy", *chosen], widths))
        for workload in workloads:
            cells = dict.fromkeys(chosen, "-")
            for p in filter(lambda problem: problem.workload is workload, problems):
                row = session.measure(p) | {"perturbation": p.label, "case": p.name}
                session.add(row, shown=False)
                cells[p.label] = cell(row)
            session.say(as_line([workload.name, *cells.values()], widths))
        session.say(*findings(measured(session.run)))


if __name__ == "__main__":
    main()
