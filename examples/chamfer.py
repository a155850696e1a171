"""Fits point clouds of different lengths to knots by descent on the Chamfer distance, and draws them.

    python examples/chamfer.py --picture chamfer.png

`nearest` finds each point's neighbour in the other cloud without the matrix of all distances. The clouds are
padded into one batch, and masks leave the padding out, whatever it holds.
"""

import argparse

import mindspore as ms
import numpy as np
from matplotlib.figure import Figure
from mindspore import nn, ops

from mindspore_cdist import nearest

CLOUD_LENGTHS, TARGET_LENGTHS, STEPS = (4000, 1500), (3000, 5000), 100


def mean_distance(a: ms.Tensor, a_is_real: ms.Tensor, b: ms.Tensor, b_is_real: ms.Tensor) -> ms.Tensor:
    """From each cloud of `a` to its counterpart in `b`."""
    distances, _ = nearest(a, b, mask=a_is_real[..., None], x2_mask=b_is_real)
    return ops.where(a_is_real, distances[..., 0], 0.0).sum(-1) / a_is_real.float().sum(-1)


def chamfer(a: ms.Tensor, a_is_real: ms.Tensor, b: ms.Tensor, b_is_real: ms.Tensor) -> ms.Tensor:
    return (mean_distance(a, a_is_real, b, b_is_real) + mean_distance(b, b_is_real, a, a_is_real)).mean()


def padded(clouds: list[np.ndarray]) -> tuple[ms.Tensor, ms.Tensor]:
    """The batch, and which of its points are real."""
    lengths = np.array([len(cloud) for cloud in clouds])
    is_real = np.arange(lengths.max()) < lengths[:, None]
    batch = np.full((*is_real.shape, 3), np.nan, np.float32)
    batch[is_real] = np.concatenate(clouds)
    return ms.Tensor(batch), ms.Tensor(is_real)


def sphere(random: np.random.Generator, length: int) -> np.ndarray:
    points = random.standard_normal((length, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def knot(random: np.random.Generator, length: int, lobes: int) -> np.ndarray:
    t = random.uniform(0, 2 * np.pi, length)
    radius = 2 + np.cos(lobes * t)
    curve = np.stack([radius * np.sin(2 * t), radius * np.cos(2 * t), -np.sin(lobes * t)], axis=1)
    return curve + 0.2 * sphere(random, length)


def draw(batches: dict[str, np.ndarray], path: str) -> None:
    figure = Figure(figsize=(10, 7.2), layout="constrained")
    for column, (title, clouds) in zip(figure.subplots(2, len(batches)).T, batches.items()):
        column[0].set_title(title)
        for axes, points in zip(column, clouds):
            x, y, depth = points[np.argsort(points[:, 2])].T
            axes.scatter(x, y, c=depth, s=4, linewidths=0, cmap="viridis")
            axes.set(xlim=(-3.4, 3.4), ylim=(-3.4, 3.4), aspect="equal")
            axes.set_axis_off()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--picture", default="chamfer.png", help="the file to draw in")
    picture = parser.parse_args().picture

    random = np.random.default_rng(0)
    start, is_real = padded([2.5 * sphere(random, length) for length in CLOUD_LENGTHS])
    targets = padded([knot(random, length, lobes) for length, lobes in zip(TARGET_LENGTHS, (3, 5))])
    clouds = ms.Parameter(start.asnumpy().copy(), name="clouds")
    optimizer = nn.AdamWeightDecay([clouds], learning_rate=np.geomspace(0.2, 0.005, STEPS).tolist())
    gradient = ms.jit(ms.grad(chamfer))

    print(f"Chamfer distance before: {float(chamfer(clouds, is_real, *targets)):.4f}")
    for _ in range(STEPS):
        optimizer((gradient(clouds, is_real, *targets),))
    print(f"Chamfer distance after: {float(chamfer(clouds, is_real, *targets)):.4f}")
    draw({"before": start.asnumpy(), "after": clouds.asnumpy(), "target": targets[0].asnumpy()}, picture)
    print(f"Saved {picture}.")


if __name__ == "__main__":
    main()
