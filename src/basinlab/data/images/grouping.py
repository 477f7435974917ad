"""Which images belong together, and a split that keeps them so."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import scipy

from basinlab.errors import InputError

# Two images are one picture when their mean squared difference is under this share of the usual
# variance within an image: about one grey level in 255 for photographs.
SAME_PICTURE = 5e-4
SKETCH_LENGTH = 12
NEIGHBOURS = 4


def duplicate_groups(pixels: np.ndarray) -> list[list[int]]:
    """Groups of two or more images that are equal, or differ only as a re-saved copy does."""
    flat = pixels.reshape(len(pixels), math.prod(pixels.shape[1:]))
    if len(flat) < 2:
        return []
    usual = flat[:: max(1, len(flat) // 500)].var(axis=1).mean()
    radius = math.sqrt(SAME_PICTURE * usual * flat.shape[1]) + 1e-6
    # Scaled sums over bands are an orthogonal projection, so they never overstate a distance.
    bands = np.array_split(flat, min(SKETCH_LENGTH, flat.shape[1]), axis=1)
    sketch = np.stack([band.sum(axis=1) / math.sqrt(band.shape[1]) for band in bands], axis=1)
    links = _equal_pairs(hash(row.tobytes()) for row in flat)
    distinct = np.setdiff1d(np.arange(len(flat)), [later for _, later in links])
    sketch = sketch[distinct]
    _, near = scipy.spatial.KDTree(sketch).query(sketch, k=NEIGHBOURS, distance_upper_bound=radius)
    found = (near < len(distinct)) & (near != np.arange(len(distinct))[:, None])
    links += zip(distinct[np.nonzero(found)[0]], distinct[near[found]], strict=True)
    links = [(a, b) for a, b in links if np.linalg.norm(flat[a] - flat[b]) <= radius]
    return [group for group in _connected(len(flat), links) if len(group) > 1]


def split(
    total: int,
    labels: Sequence[str] | None,
    people: Sequence[str] | None,
    duplicates: Iterable[Sequence[int]],
    share: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Indices to train on and to hold out; see `ImageSet.split`."""
    if not 0 <= share < 1:
        raise InputError(f"The share held out must be at least 0 and below 1, not {share}.")
    owners: Sequence[Hashable] = range(total) if people is None else people
    links = [(group[0], other) for group in duplicates for other in group[1:]]
    units = _connected(total, links + _equal_pairs(owners))
    if share > 0 and len(units) < 2:
        what = "distinct images" if people is None else "people who share no image"
        raise InputError(f"Holding some out needs at least two {what}. Set the share to 0.")

    units = [units[index] for index in rng.permutation(len(units))]
    strata = [frozenset(labels[i] for i in unit) if labels else frozenset() for unit in units]
    strata = [stratum if len(stratum) == 1 else frozenset() for stratum in strata]
    sizes, seen, turns = Counter(strata), Counter[frozenset](), []
    for stratum in strata:
        seen[stratum] += 1
        # Labels take turns in proportion to their size, and each gives up its last unit last.
        is_last = seen[stratum] == sizes[stratum]
        turns.append((seen[stratum] - 0.5) / sizes[stratum] + is_last)

    held = np.zeros(total, bool)
    wanted = math.ceil(round(share * len(set(owners)), 9))
    for index in np.argsort(turns, kind="stable")[:-1]:
        if wanted <= 0:
            break
        held[units[index]] = True
        wanted -= len({owners[i] for i in units[index]})
    return np.flatnonzero(~held), np.flatnonzero(held)


def _equal_pairs(keys: Iterable[Hashable]) -> list[tuple[int, int]]:
    """Each repeated key's position, after the position of its first appearance."""
    first: dict[Hashable, int] = {}
    return [(first[key], i) for i, key in enumerate(keys) if first.setdefault(key, i) != i]


def _connected(total: int, links: list[tuple[int, int]]) -> list[list[int]]:
    ends = tuple(np.array(links, np.int32).reshape(-1, 2).T)
    graph = scipy.sparse.coo_array((np.ones(len(links)), ends), shape=(total, total))
    _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
    groups = defaultdict(list)
    for index, group in enumerate(components.tolist()):
        groups[group].append(index)
    return list(groups.values())
