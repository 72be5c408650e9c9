"""How many random examples to try, and which. conftest.py sets both from the command line."""

import math
import random

import hypothesis

seed = 0
scale = 1.0


def scaled(count):
    return math.ceil(count * scale)


def generator(*labels):
    """A random generator of its own for each set of labels."""
    return random.Random(repr((seed, *labels)))


def examples(count, shrink=True):
    """Hypothesis settings. Shrinking is too slow for a test that compiles for each example."""
    settings = hypothesis.settings(
        max_examples=scaled(count),
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate] + [hypothesis.Phase.shrink] * shrink,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: hypothesis.seed(seed)(settings(test))
