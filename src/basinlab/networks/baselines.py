"""Memories that keep a table of the images, to compare trained networks with."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from basinlab.networks.base import Array, Network


class Table(Network):
    images: Array  # (n, pixels)
    image_shape: tuple[int, ...] | None = eqx.field(static=True)

    @property
    def n_inputs(self) -> int:
        return self.images.shape[1]


class NearestNeighbour(Table):
    """Goes to the image at the least squared distance, in one step."""

    def __call__(self, x: Array) -> Array:
        images = jnp.asarray(self.images)
        mean = images.mean(0)  # centred, float32 can still tell near twins apart
        closeness = (x - mean) @ (images - mean).T - jnp.sum((images - mean) ** 2, axis=1) / 2
        return images[jnp.argmax(closeness, axis=-1)]


class Hopfield(Table):
    """A modern Hopfield network: the images, weighted by softmax(beta x similarity).

    Similarity is the correlation of the pixels. With the plain dot product, the brightest image
    would draw in all others.
    """

    keys: Array
    beta: float = eqx.field(static=True)

    @classmethod
    def of(cls, images: np.ndarray, shape: tuple[int, ...] | None, beta: float | None) -> Self:
        """By default beta is just large enough that every distinct image attracts."""
        keys = np.asarray(_unit(images))
        if beta is None:
            gaps = 1 - keys.astype(float) @ keys.T.astype(float)
            beta = float((10 + np.log(len(keys))) / gaps[gaps > 1e-5].min(initial=1))
        return cls(images, shape, keys, beta)

    def __call__(self, x: Array) -> Array:
        return jax.nn.softmax(self.beta * (_unit(x) @ self.keys.T)) @ self.images


def _unit(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt(jnp.sum(centred**2, axis=-1, keepdims=True) + 1e-12)
