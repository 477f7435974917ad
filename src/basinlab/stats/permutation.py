"""Sign-flip permutation tests for effects on group means.

Each subject gets a random key, and flip number t negates the subjects whose key shares an odd
number of bits with t. These flips form a group, so the test is as valid as one with every flip,
and they are pairwise independent, so p is as precise as with random ones. The sums under all of
them are one Walsh-Hadamard transform, whose cost does not grow with the number of subjects.
"""

from collections.abc import Iterator, Sequence

import numpy as np

BATCH_VALUES = 2**18
_STAGE_BITS = 4


def _signs(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
    return 1.0 - 2 * (np.bitwise_count(a & b) & 1)


_HADAMARD = _signs(np.arange(2**_STAGE_BITS)[:, None], np.arange(2**_STAGE_BITS))


def _transform(values: np.ndarray, bits: int) -> np.ndarray:
    """Walsh-Hadamard along the last axis, a few bits per matrix product."""
    shape = values.shape
    for done in range(0, bits, _STAGE_BITS):
        size = 2 ** min(_STAGE_BITS, bits - done)
        matrix = _HADAMARD[:size, :size]
        if done:
            values = matrix @ values.reshape(-1, size, 2**done)
        else:
            values = values.reshape(-1, size) @ matrix
    return values.reshape(shape)


def _flipped_sums(
    columns: np.ndarray, sizes: np.ndarray, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of flipped sums: of the values (groups, columns, flips) and of the bare signs."""
    subjects, bits = columns.shape[1], (count - 1).bit_length()
    if subjects - 1 <= bits:  # every flip, but for negating all, which changes nothing
        bits, keys = subjects - 1, (1 << np.arange(subjects)) >> 1
    else:
        random = np.random.default_rng(seed)
        keys = random.choice(2**bits, subjects, replace=subjects > 2**bits)
    low = min(bits, max(6, (BATCH_VALUES // (len(sizes) * len(columns))).bit_length() - 1))
    places = np.repeat(np.arange(len(sizes)) << low, sizes) + (keys & (2**low - 1))
    for high in range(2 ** (bits - low)):
        signs = _signs(keys >> low, high) if high else np.ones(subjects)
        binned = np.empty((len(sizes), len(columns), 2**low))
        for i, column in enumerate(columns * signs if high else columns):
            binned[:, i] = np.bincount(places, column, len(sizes) << low).reshape(len(sizes), -1)
        counts = np.bincount(places, signs, len(sizes) << low).reshape(len(sizes), -1)
        yield _transform(binned, low), _transform(counts, low)


def _is_average(basis: np.ndarray) -> bool:
    """Residuals would lend a group of ties a share of the others' effect, and so false evidence."""
    return basis.shape[1] == 1 and bool((basis >= -1e-12).all() or (basis <= 1e-12).all())


def flip_test(
    residuals: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
    bases: Sequence[np.ndarray],
    count: int,
    seed: int,
) -> np.ndarray:
    """The p of each between term, given as an orthonormal basis (groups, df), on one within term.

    `residuals` is (subjects, contrasts) and `means` is (groups, contrasts). Signs are flipped on
    the residuals of the model that lacks only the tested effect, or for an average over the groups
    on the scores themselves. The statistic weighs each group's own variance, so groups need not
    vary alike. `count` is rounded up to a power of two.
    """
    n = sizes.astype(float)
    squares = np.add.reduceat(np.einsum("ij,ij->i", residuals, residuals), np.cumsum(sizes) - sizes)
    root_n = np.sqrt(n)[:, None]
    # The part of each group's mean that the null hypothesis denies: (terms, groups, contrasts).
    shifts = np.array(
        [
            means if _is_average(basis) else basis @ (basis.T @ (means * root_n)) / root_n
            for basis in bases
        ]
    )
    lengths = (shifts**2).sum(axis=2)
    weights = np.array([(basis**2).sum(axis=1) for basis in bases]) / np.maximum(n - 1, 1)
    whole = (weights * (squares + n * lengths)).sum(axis=1, keepdims=True)
    weights /= n
    crossed = (2 * weights[..., None] * shifts).reshape(len(bases), -1)

    observed, reached, total = None, np.zeros(len(bases)), 0
    for errors, signs in _flipped_sums(residuals.T, sizes, count, seed):
        # A group's flipped sum is errors + shift * signs. Expanding its square serves all terms.
        flips = signs.shape[1]
        error = whole - weights @ np.einsum("gcf,gcf->gf", errors, errors)
        error -= crossed @ (errors * signs[:, None]).reshape(-1, flips)
        error -= (weights * lengths) @ signs**2
        effect = np.empty_like(error)
        for i, basis in enumerate(bases):
            scaled = (basis / root_n).T
            projected = (scaled @ errors.reshape(len(n), -1)).reshape(-1, flips)
            projected += (scaled[:, None] * shifts[i].T).reshape(-1, len(n)) @ signs
            effect[i] = np.einsum("rf,rf->f", projected, projected)
        # This orders the flips as F does, and survives an error of zero.
        statistic = effect / np.maximum(effect + error, np.finfo(float).tiny)
        if observed is None:
            observed = statistic[:, :1]  # flip 0 negates nobody
        reached += np.count_nonzero(statistic >= observed - 1e-10, axis=1)
        total += flips
    return reached / total
