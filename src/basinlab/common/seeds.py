"""Random streams named by what they are for, so that no draw depends on the order of work."""

import hashlib
from dataclasses import dataclass

import numpy as np


def _stream(*names: object) -> np.random.Generator:
    digest = hashlib.blake2b(repr(names).encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


@dataclass(frozen=True)
class Seeds:
    """The streams of one replicate. Arms that ask for the same name get the same numbers."""

    study: int
    cell: str
    replicate: int

    def own(self, *names: str | int) -> np.random.Generator:
        return _stream(self.study, self.cell, self.replicate, *names)

    def common(self, *names: str | int) -> np.random.Generator:
        """A stream that is the same in every cell and replicate."""
        return _stream(self.study, *names)
