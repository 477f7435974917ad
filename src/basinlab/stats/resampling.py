"""Sign-flip permutation tests and bootstrap intervals for effects on group means.

Both need only each group's weighted sum of residuals, so a batch of resamples is one matrix
product per group. In large groups, subjects are resampled in random blocks: flipping blocks is
still a valid permutation test, and its cost stops growing with the sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

BLOCKS = 1024  # in all groups together, but:
BLOCKS_PER_GROUP = 16  # at least
BATCH_VALUES = 2**18
FLIPS_PER_TEST = 200


@dataclass(frozen=True)
class Resampling:
    count: int
    seed: int
    family: int = 1  # how many tests share a Holm correction


class Resampler:
    """Resamples the columns of `residuals`, which `edges` splits into within-subject terms."""

    def __init__(
        self, residuals: np.ndarray, sizes: np.ndarray, edges: np.ndarray, options: Resampling
    ) -> None:
        self.sizes, self.options = sizes, options
        self.terms = np.repeat(np.eye(len(edges) - 1), np.diff(edges), axis=1)  # (terms, columns)
        self.random = np.random.default_rng(options.seed)
        most = max(BLOCKS_PER_GROUP, BLOCKS // len(sizes)) if sizes.sum() > BLOCKS else BLOCKS
        groups = np.split(residuals, np.cumsum(sizes)[:-1])
        self.squares = np.array([np.einsum("ij,ij->j", group, group) for group in groups])
        self.blocks = [self._sum_blocks(group, most) for group in groups]

    def _sum_blocks(self, group: np.ndarray, most: int) -> np.ndarray:
        """(columns + 1, blocks): sums of residuals, and in the last row the blocks' sizes."""
        rows = np.vstack([group.T, np.ones(len(group))])
        if len(group) <= most:
            return rows
        block = self.random.permutation(len(group)) % most
        return np.array([np.bincount(block, row) for row in rows])

    def _batches(self, count: int) -> Iterator[range]:
        widest = max(block.shape[1] for block in self.blocks)
        step = max(64, BATCH_VALUES // max(widest, self.squares.size // 4))
        return (range(start, min(start + step, count)) for start in range(0, count, step))

    def _flipped_sums(self, count: int, exact: bool) -> Iterator[np.ndarray]:
        """Batches of (groups, columns + 1, resamples)."""
        # Flipping every sign changes nothing, so an exact test leaves the last subject alone.
        for batch in self._batches(2 ** (self.sizes.sum() - 1) if exact else count):
            sums = np.empty((len(self.sizes), len(self.blocks[0]), len(batch)))
            for group, block in enumerate(self.blocks):
                width = block.shape[1]
                if exact:
                    subjects = self.sizes[:group].sum() + np.arange(width)
                    flips = (np.array(batch) >> subjects[:, None]) & 1
                else:
                    octets = self.random.integers(256, size=(width, len(batch) // 8 + 1), dtype="B")
                    flips = np.unpackbits(octets, axis=1, count=len(batch))
                sums[group] = block.sum(axis=1, keepdims=True) - 2 * block @ flips.astype(float)
            yield sums

    def permutation_p(self, bases: Sequence[np.ndarray], means: np.ndarray) -> np.ndarray:
        """(between terms, within terms). A basis is orthonormal: (groups, df of its term).

        Signs are flipped on the residuals of the model that lacks only the tested effect. The
        statistic weighs each group's own variance, so groups need not vary alike.
        """
        count, finer = self.options.count, FLIPS_PER_TEST * self.options.family
        p = self._flip_test(bases, means, count)
        # Holm multiplies the smallest p by the family's size, so there it must be found finely.
        if finer > count and p.min() < 10 / count:
            return self._flip_test(bases, means, finer)
        return p

    def _flip_test(self, bases: Sequence[np.ndarray], means: np.ndarray, count: int) -> np.ndarray:
        n, exact = self.sizes[:, None], self.sizes.sum() - 1 <= np.log2(count + 1)
        # The part of each group's mean that the null hypothesis denies.
        shifts = [basis @ (basis.T @ (means * n**0.5)) / n**0.5 for basis in bases]
        observed = [
            self._statistic(basis, shift, (shift * n)[..., None])
            for basis, shift in zip(bases, shifts, strict=True)
        ]
        reached, total = np.zeros((len(bases), len(self.terms))), 0
        for sums in self._flipped_sums(count, exact):
            total += sums.shape[-1]
            for i, (basis, shift) in enumerate(zip(bases, shifts, strict=True)):
                flipped = shift[..., None] * sums[:, -1:]
                flipped += sums[:, :-1]
                statistic = self._statistic(basis, shift, flipped)
                reached[i] += np.count_nonzero(statistic >= observed[i] - 1e-10, axis=1)
        return reached / total if exact else (reached + 1) / (total + 1)

    def _statistic(self, basis: np.ndarray, shift: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Effect / (effect + error), which orders as F does and survives zero error."""
        n, shape = self.sizes, sums.shape[1:]
        sums = sums.reshape(len(n), -1)
        projected = (basis.T / n**0.5) @ sums
        effect = self.terms @ np.einsum("ij,ij->j", projected, projected).reshape(shape)
        weight = (basis**2).sum(axis=1) / np.maximum(n - 1, 1)
        total = weight @ (self.squares + n[:, None] * shift**2)
        error = self.terms @ (total[:, None] - ((weight / n) @ sums**2).reshape(shape))
        return effect / np.maximum(effect + error, np.finfo(float).tiny)

    def bootstrap(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each (df, groups) matrix, how far its effects move: (within terms, resamples).

        A move is signed where the effect has one degree of freedom, and else a distance.
        """
        moves: list[list[np.ndarray]] = [[] for _ in weights]
        single = self.terms.sum(axis=1) == 1
        for batch in self._batches(self.options.count // 2):
            means = np.array([self._resampled_sum(block, len(batch)) for block in self.blocks])
            for move, matrix in zip(moves, weights, strict=True):
                moved = (matrix / self.sizes) @ means.reshape(len(means), -1)
                distance = np.einsum("ij,ij->j", moved, moved).reshape(-1, len(batch))
                distance = np.sqrt(self.terms @ distance)
                if len(matrix) == 1:
                    distance[single] = self.terms[single] @ moved.reshape(-1, len(batch))
                move.append(distance)
        return [np.hstack(move) for move in moves]

    def _resampled_sum(self, block: np.ndarray, count: int) -> np.ndarray:
        width = block.shape[1]
        drawn = self.random.integers(width, size=(count, width), dtype=np.uint16)
        places = drawn + np.arange(count)[:, None] * width
        times = np.bincount(places.ravel(), minlength=count * width).reshape(count, width)
        # Resampling shrinks the variance by (width - 1) / width.
        return block[:-1] * (width / max(width - 1, 1)) ** 0.5 @ times.T.astype(float)
