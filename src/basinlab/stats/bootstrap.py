"""The bootstrap of group means, resampling whole subjects within each group.

In large groups, subjects are drawn in random blocks that are scaled to the group's exact variance,
so the cost stops growing with the sample.
"""

from collections.abc import Iterator

import numpy as np

BLOCKS = 96  # in all groups together, but:
BLOCKS_PER_GROUP = 16  # at least
BATCH_VALUES = 2**18


def resampled_means(
    residuals: np.ndarray, sizes: np.ndarray, count: int, seed: int
) -> Iterator[np.ndarray]:
    """Means of resampled (subjects, columns) residuals, in batches of (groups, columns, draws)."""
    random = np.random.default_rng(seed)
    most = max(BLOCKS_PER_GROUP, BLOCKS // len(sizes)) if sizes.sum() > BLOCKS else BLOCKS
    blocks = [_blocks(group, most, random) for group in np.split(residuals, np.cumsum(sizes)[:-1])]
    step = max(64, BATCH_VALUES // max(most, len(sizes) * residuals.shape[1]))
    for start in range(0, count, step):
        draws = min(step, count - start)
        means = np.empty((len(sizes), residuals.shape[1], draws))
        for group, block in enumerate(blocks):
            width = len(block)
            drawn = random.integers(width, size=(draws, width), dtype=np.uint16)
            places = drawn + np.arange(0, draws * width, width)[:, None]
            times = np.bincount(places.ravel(), minlength=draws * width).reshape(draws, width)
            np.matmul(block.T, times.T.astype(float), out=means[group])
        yield means


def _blocks(group: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Rows whose resampled sum varies as the group's mean does."""
    n = len(group)
    squares = np.einsum("ij,ij->j", group, group)
    blocks, kept = group, squares
    for _ in range(20 if n > most else 0):
        order = np.take(group, random.permutation(n), axis=0)
        blocks = np.add.reduceat(order, np.arange(most) * n // most)
        kept = np.einsum("ij,ij->j", blocks, blocks)
        if (kept >= 0.01 * squares).all():  # else a few outliers met in one block and cancelled
            break
    ratio = np.divide(squares, kept, out=np.zeros_like(kept), where=kept > 0)
    return (blocks - blocks.mean(axis=0)) * np.sqrt(ratio / (n * max(n - 1, 1)))
