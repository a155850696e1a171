"""The rows of numbers that are measured."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Maker = Callable[[np.random.Generator, tuple[int, ...]], Array]

_PATCH_SIDE = 8


def _from_normal(change: Callable[[Array], Array]) -> Maker:
    return lambda random, shape: change(random.standard_normal(shape))


def _photographs(side: int, chosen: slice = slice(None)) -> Maker:
    """Square patches, from anywhere in scikit-learn's two sample photographs."""

    def make(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        from sklearn.datasets import load_sample_images  # optional

        images = np.stack(load_sample_images().images[chosen])
        image, top, left = (
            random.integers(size, size=(shape[0], 1, 1))
            for size in np.subtract(images.shape[:3], (0, side, side))
        )
        patches = images[image, top + np.arange(side)[:, None], left + np.arange(side)]
        return np.asarray(patches.reshape(shape[0], -1)[:, : shape[1]] / 255)

    return make


def _on_a_sphere(normal: Array) -> Array:
    return np.asarray(normal / np.linalg.norm(normal, axis=-1, keepdims=True))


def _clustered(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    centres = np.random.default_rng(0).standard_normal((9, shape[-1]))
    return np.asarray(random.choice(centres, shape[:-1]) + 0.05 * random.standard_normal(shape))


def _sorted(x: Array) -> Array:
    return np.asarray(x[np.argsort(x[:, 0])])


def potentials(x1: Array, x2: Array, temperature: float) -> Array:
    """The bias at which Sinkhorn's algorithm ends. It converges on a sample, and is then extended."""
    import mindspore as ms  # Imported late, since a peer's process must not load it.

    from mindspore_cdist import softmin

    a, b, bias = ms.Tensor(x1[:2000]), ms.Tensor(x2[:2000]), ms.Tensor(np.float32(0))
    for each in np.geomspace(1, temperature, 200).tolist() + [temperature] * 300:
        of_a = softmin(a, b, each, bias=bias / each, squared=True)
        bias = softmin(b, a, each, bias=of_a / each, squared=True)
    return np.array((softmin(ms.Tensor(x2), a, each, bias=of_a / each, squared=True) / each).asnumpy())


PHOTOGRAPHS = {
    "patches": _photographs(_PATCH_SIDE),
    "china": _photographs(_PATCH_SIDE, slice(1)),
    "flower": _photographs(_PATCH_SIDE, slice(1, 2)),
    "colours": _photographs(1),
}
DATA: dict[str, Maker] = {
    "random": _from_normal(lambda normal: normal),
    "padded": _from_normal(lambda normal: normal),
    "equal": lambda random, shape: np.broadcast_to(np.cos(np.arange(shape[-1])), shape).copy(),
    "offset": _from_normal(lambda normal: normal + 1000),
    "denormal": _from_normal(lambda normal: normal * 1e-39),
    "one long row": _from_normal(
        lambda normal: normal * np.where(np.arange(len(normal)) == 7, 1000, 1)[:, None]
    ),
    "clusters": _clustered,
    "volume": lambda random, shape: random.random(shape),
    "surface": _from_normal(_on_a_sphere),
    "sorted surface": _from_normal(lambda normal: _sorted(_on_a_sphere(normal))),
    "farthest first": _from_normal(lambda normal: normal[np.argsort(-np.linalg.norm(normal, axis=-1))]),
    **PHOTOGRAPHS,
}
