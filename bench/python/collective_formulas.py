"""The formulas of problems/collective_formulas.c, by each library's own routines."""

from collections.abc import Callable

from program_formulas import Array, Namespace

COLLECTIVE_FORMULAS: dict[str, Callable[..., Array]] = {
    "scan": lambda xp, x: xp.cumsum(x, 0),
    "scan_fused": lambda xp, x: xp.exp(xp.cumsum(0.01 * x + 0.001, 1)),
    "scan_columns": lambda xp, x: xp.cumsum(x, 0),
    "extract": lambda xp, x: x[x > 0.5],
    "bincount": lambda xp, x: xp.count_each(x, 256),
    "histogram": lambda xp, x: xp.count_in_bins(x, 1000),
    "scatter_add": lambda xp, indices, x, base: xp.added_at(base, indices, x),
    "scatter_few": lambda xp, indices, x, base: xp.added_at(base, indices, x),
    "sort": lambda xp, x: xp.ordered(x),
    "argsort": lambda xp, x: xp.stable_order(x),
    "sort_rows": lambda xp, x: xp.ordered(x),
    "top_k": lambda xp, x: xp.largest(x, 50),
    "long_median": lambda xp, x: xp.median(x),
    "searchsorted": lambda xp, x, ordered: xp.searchsorted(ordered, x),
}
SCATTERS = ["scatter_add", "scatter_few"]
# The sizes of their results depend on the data, or do so for PyTorch's compiler.
UNTRACEABLE = {"jax": ["extract"], "torch.compile": ["extract", "bincount", "histogram"]}


def as_in_numpy(module: Namespace) -> dict[str, Callable[..., Array]]:
    def added_at(base: Array, indices: Array, x: Array) -> Array:
        result = base.copy()
        module.add.at(result, indices, x)
        return result

    return {
        "count_each": lambda x, length: module.bincount(x, minlength=length),
        "count_in_bins": lambda x, bins: module.histogram(x, bins, (0, 1))[0],
        "added_at": added_at,
        "ordered": module.sort,
        "stable_order": lambda x: module.argsort(x, kind="stable"),
        "largest": lambda x, k: module.sort(module.partition(x, -k)[:, -k:])[:, ::-1],
    }


def as_in_torch(torch: Namespace) -> dict[str, Callable[..., Array]]:
    return {
        "count_in_bins": lambda x, bins: torch.histc(x, bins, 0, 1).long(),
        "added_at": lambda base, indices, x: base.index_add(0, indices, x),
        "ordered": lambda x: torch.sort(x).values,
        "stable_order": lambda x: torch.argsort(x, stable=True),
        "largest": lambda x, k: torch.topk(x, k).values,
    }


def as_in_jax(jax: Namespace) -> dict[str, Callable[..., Array]]:
    return {
        "count_each": lambda x, length: jax.numpy.bincount(x, length=length),
        "count_in_bins": lambda x, bins: jax.numpy.histogram(x, bins, (0, 1))[0].astype("int32"),
        "added_at": lambda base, indices, x: base.at[indices].add(x),
        "stable_order": jax.numpy.argsort,
        "largest": lambda x, k: jax.lax.top_k(x, k)[0],
    }
