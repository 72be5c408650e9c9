"""Philox4x32-10 from its published description, and afc's uniform numbers on top of it."""

import math

import numpy as np

from dtypes import NUMPY, cast

LOW = np.uint64(0xFFFFFFFF)
DIGITS = {"bf16": 8, "f16": 11, "f32": 24, "f64": 53}


def block(counter, key):
    """Four 32-bit words from four and two. Each may be an array."""
    c0, c1, c2, c3, k0, k1 = (np.asarray(word, np.uint64) for word in (*counter, *key))
    for _ in range(10):
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (
            (second >> 32) ^ c1 ^ k0,
            second & LOW,
            (first >> 32) ^ c3 ^ k1,
            first & LOW,
        )
        k0, k1 = (k0 + 0x9E3779B9) & LOW, (k1 + 0xBB67AE85) & LOW
    return c0, c1, c2, c3


def uniform_at(seed, name, positions):
    if name not in DIGITS:
        raise TypeError("random numbers are floats")
    positions = np.asarray(positions, np.uint64)
    w0, w1, _, _ = block((positions & LOW, positions >> 32, 0, 0), (seed % 2**32, seed >> 32))
    return cast(((w0 << 32 | w1) >> (64 - DIGITS[name])) * 2.0 ** -DIGITS[name], NUMPY[name])


def integers(seed, low, high, count):
    words = block((np.arange(count), 0, 0, 0), (seed % 2**32, seed >> 32))
    fractions = [sum(int(w[i]) << 96 - 32 * k for k, w in enumerate(words)) for i in range(count)]
    return [low + (fraction * (high - low) >> 128) for fraction in fractions]


def uniform(seed, name, shape):
    return uniform_at(seed, name, np.arange(math.prod(shape)).reshape(shape))
