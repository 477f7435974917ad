import numpy as np
import pytest
from scipy import ndimage

import basinlab as bl


@pytest.fixture(scope="session")
def pictures():
    """Twelve smooth 12x16 pictures. The last is a near twin of the first."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.standard_normal((12, 12, 16)), 1, axes=(1, 2))
    smooth[-1] = smooth[0] + 0.1 * smooth[-1]
    return np.clip(0.5 + smooth, 0, 1).astype(np.float32)


@pytest.fixture(scope="session")
def network(pictures):
    return bl.store(pictures, updates=200)
