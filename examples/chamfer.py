"""Fits a point cloud to a knot by gradient descent on the Chamfer distance, and draws it before and after.

    python examples/chamfer.py --picture chamfer.png

`nearest` finds each point's neighbour in the other cloud without the matrix of all distances.
"""

import argparse

import mindspore as ms
import numpy as np
from matplotlib.figure import Figure
from mindspore import nn

from mindspore_cdist import nearest

POINTS, STEPS = 4000, 100


def chamfer(cloud: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
    return nearest(cloud, target)[0].mean() + nearest(target, cloud)[0].mean()


def sphere(random: np.random.Generator) -> np.ndarray:
    points = random.standard_normal((POINTS, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def trefoil(random: np.random.Generator) -> np.ndarray:
    t = random.uniform(0, 2 * np.pi, POINTS)
    curve = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=1)
    return curve + 0.25 * sphere(random)


def draw(clouds: dict[str, np.ndarray], path: str) -> None:
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    for axes, (title, points) in zip(figure.subplots(1, len(clouds)), clouds.items()):
        x, y, depth = points[np.argsort(points[:, 2])].T
        axes.scatter(x, y, c=depth, s=4, linewidths=0, cmap="viridis")
        axes.set(title=title, xlim=(-3.4, 3.4), ylim=(-3.6, 3.2), aspect="equal")
        axes.set_axis_off()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--picture", default="chamfer.png", help="the file to draw in")
    picture = parser.parse_args().picture

    random = np.random.default_rng(0)
    start, target = 2.5 * sphere(random), ms.Tensor(trefoil(random), ms.float32)
    cloud = ms.Parameter(ms.Tensor(start, ms.float32), name="cloud")
    optimizer = nn.AdamWeightDecay([cloud], learning_rate=np.geomspace(0.2, 0.005, STEPS).tolist())
    gradient = ms.jit(ms.grad(chamfer))

    print(f"Chamfer distance before: {float(chamfer(cloud, target)):.4f}")
    for _ in range(STEPS):
        optimizer((gradient(cloud, target),))
    print(f"Chamfer distance after: {float(chamfer(cloud, target)):.4f}")
    draw({"before": start, "after": cloud.asnumpy(), "target": target.asnumpy()}, picture)
    print(f"Saved {picture}.")


if __name__ == "__main__":
    main()
