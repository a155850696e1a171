"""Trains a small PointNet++ to tell spheres, cubes, tori and cones apart, however they are turned.

    python examples/pointnet.py --mode graph --picture groups.png

Each layer picks centres with `farthest_points`, finds a group round each with `ball_query`, reads it with
`gather`, and pools it.
"""

import argparse

import mindspore as ms
import numpy as np
from matplotlib.figure import Figure
from mindspore import nn, ops
from scipy.spatial.transform import Rotation

from mindspore_cdist import ball_query, farthest_points, gather

SHAPES = ("sphere", "cube", "torus", "cone")
POINTS, BATCH = 512, 16


def surface(shape: str, random: np.random.Generator) -> np.ndarray:
    normal, (around, across) = random.normal(size=(POINTS, 3)), random.uniform(0, 2 * np.pi, (2, POINTS))
    if shape in ("sphere", "cube"):
        return normal / np.linalg.norm(normal, 2 if shape == "sphere" else np.inf, axis=1, keepdims=True)
    width = 1 + 0.35 * np.cos(across) if shape == "torus" else np.sqrt(across / (2 * np.pi))
    height = 0.35 * np.sin(across) if shape == "torus" else 1.3 - 2 * width
    return np.stack([width * np.cos(around), width * np.sin(around), height], 1)


def clouds(count: int, random: np.random.Generator) -> tuple[ms.Tensor, ms.Tensor]:
    """Turned at random, scaled to the unit ball, and a little noisy."""
    labels = np.arange(count) % len(SHAPES)
    points = np.stack(
        [Rotation.random(None, random).apply(surface(SHAPES[label], random)) for label in labels]
    )
    points /= np.linalg.norm(points, axis=-1).max(-1)[:, None, None]
    return ms.Tensor(points + random.normal(0, 0.01, points.shape), ms.float32), ms.Tensor(labels, ms.int32)


class SetAbstraction(nn.Cell):
    def __init__(self, centres: int, radius: float, group_size: int, inputs: int, width: int) -> None:
        super().__init__()
        self.centres, self.radius, self.group_size = centres, radius, group_size
        self.mlp = nn.SequentialCell(
            nn.Dense(inputs + 4, width), nn.ReLU(), nn.Dense(width, width), nn.ReLU()
        )

    def groups(self, points: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        centres = gather(points, farthest_points(points, self.centres), batch_dims=1)
        # A centre is in its own ball, so none is empty.
        found = ball_query(centres, points, self.radius, self.group_size, pad_with_first=True)
        return centres, found[0], found[1]

    def construct(self, points: ms.Tensor, features: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
        centres, distances, members = self.groups(points)
        offsets = ops.cat([gather(points, members, 1) - centres.expand_dims(2), distances.expand_dims(3)], 3)
        return centres, self.mlp(ops.cat([offsets / self.radius, gather(features, members, 1)], 3)).amax(2)


class Classifier(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = SetAbstraction(48, 0.3, 12, 1, 16), SetAbstraction(12, 0.7, 8, 16, 32)
        self.head = nn.Dense(32, len(SHAPES))

    def construct(self, points: ms.Tensor) -> ms.Tensor:
        heights = 4 * points.square().sum(2, keepdims=True) - 2
        centres, features = self.fine(points, heights)
        return self.head(self.coarse(centres, features)[1].mean(1))


def draw(layer: SetAbstraction, points: ms.Tensor, path: str) -> None:
    """The first few groups in colour, and every centre in black."""
    centres, _, members = (each.asnumpy() for each in layer.groups(points))
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    for index, (shape, cloud) in enumerate(zip(SHAPES, points.asnumpy())):
        axes = figure.add_subplot(
            1, len(SHAPES), index + 1, projection="3d", title=shape, computed_zorder=False
        )
        axes.scatter(*cloud.T, s=3, color="silver")
        for group in members[index, :8]:
            axes.scatter(*cloud[group].T, s=22, depthshade=False)
        axes.scatter(*centres[index].T, s=9, color="black")
        axes.set(aspect="equal")
        axes.set_axis_off()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mode", choices=("pynative", "graph"), default="graph")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--picture", default="groups.png", help="the file to draw in")
    arguments = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE if arguments.mode == "graph" else ms.PYNATIVE_MODE)
    ms.set_seed(0)

    random, network = np.random.default_rng(0), Classifier()
    test_points, test_labels = clouds(128, random)

    def accuracy() -> float:
        return np.mean(network(test_points).asnumpy().argmax(1) == test_labels.asnumpy())

    print(f"test accuracy before: {accuracy():.3f}", flush=True)
    loss = nn.WithLossCell(network, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"))
    train = nn.TrainOneStepCell(loss, nn.Adam(network.trainable_params(), 0.01))
    for step in range(1, arguments.steps + 1):
        value = train(*clouds(BATCH, random))
        if step % 20 == 0:
            print(f"step {step}/{arguments.steps}: loss {float(value):.3f}", flush=True)
    print(f"test accuracy after: {accuracy():.3f}")
    draw(network.fine, test_points, arguments.picture)
    print(f"Saved {arguments.picture}.")


if __name__ == "__main__":
    main()
