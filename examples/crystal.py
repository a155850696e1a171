"""Trains a small force field on Lennard-Jones forces in periodic crystals, and plots its predictions.

    python examples/crystal.py --picture forces.png

The network passes scalar and vector messages along `radius_graph`'s edges, and its forces are the gradient of
its energy. Training on them is a second derivative, which needs `ms.jit` and `max_edges`.
"""

from __future__ import annotations

import argparse

import mindspore as ms
import numpy as np
from matplotlib.figure import Figure
from mindspore import nn, ops

from mindspore_cdist import edge_vectors, gather, radius_graph, segment_sum

CUTOFF, SHORTEST = 1.8, 0.8  # In units of sigma.
CRYSTALS, ATOMS, MOST_NEIGHBOURS = 4, 32, 24  # In a batch, in a crystal, and of an atom on average.
FORCE_UNIT = 10.0  # Labels near 1 suit the initial weights.


class ForceField(nn.Cell):
    def __init__(self, max_edges: int, width: int = 16) -> None:
        super().__init__()
        self.max_edges, self.spacing = max_edges, (CUTOFF - SHORTEST) / width
        self.centres = ms.Tensor(SHORTEST + self.spacing * np.arange(width), ms.float32)
        self.embedding = ms.Parameter(ms.Tensor(np.eye(width) / 4, ms.float32))
        self.scalar_filter, self.vector_filter = (nn.Dense(width, width, has_bias=False) for _ in range(2))
        self.sender, self.update = nn.Dense(width, width), nn.Dense(width, width)
        self.energy = nn.Dense(width, 1, has_bias=False)

    def total_energy(self, x: ms.Tensor, cells: ms.Tensor, batch: ms.Tensor, is_atom: ms.Tensor) -> ms.Tensor:
        edges, d, shifts = radius_graph(
            x, CUTOFF, batch=batch, cell=cells, mask=is_atom, max_edges=self.max_edges
        )
        directions = edge_vectors(x, edges, shifts, cells, batch=batch) / d[:, None]
        # The last factor takes every message smoothly to 0 at the cutoff.
        basis = (
            ops.exp(-(((d[:, None] - self.centres) / (2 * self.spacing)) ** 2)) * (CUTOFF - d[:, None]) ** 2
        )
        scalars = segment_sum(basis @ self.embedding, edges[1], x.shape[0])
        sent = gather(ops.tanh(self.sender(scalars)), edges[0])
        vectors = segment_sum(
            (sent * self.vector_filter(basis))[:, None] * directions[:, :, None], edges[1], x.shape[0]
        )
        scalars = scalars + segment_sum(sent * self.scalar_filter(basis), edges[1], x.shape[0])
        return self.energy(scalars + ops.tanh(self.update((vectors * vectors).sum(1)))).sum()

    def construct(self, x: ms.Tensor, cells: ms.Tensor, batch: ms.Tensor, is_atom: ms.Tensor) -> ms.Tensor:
        return -ms.grad(self.total_energy)(x, cells, batch, is_atom)


def lennard_jones_forces(x: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Of one crystal, from each atom's 27 nearest images."""
    vectors = (x - x[:, None])[:, :, None] + (np.array(list(np.ndindex(3, 3, 3))) - 1) @ cell
    d = np.linalg.norm(vectors, axis=-1, keepdims=True)
    d[(d == 0) | (d > CUTOFF)] = np.inf
    return ((24 * d**-8 - 48 * d**-14) * vectors).sum((1, 2))


def crystals(random: np.random.Generator) -> tuple[ms.Tensor, ...]:
    """A batch of strained and shaken face-centred cubes with a few vacancies, and then their forces."""
    basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    fractions = (np.array(list(np.ndindex(2, 2, 2)))[:, None] + basis).reshape(ATOMS, 3) / 2
    cells = 3.2 * (np.eye(3) + random.uniform(-0.03, 0.03, (CRYSTALS, 3, 3)))
    x = fractions @ cells + random.uniform(-0.08, 0.08, (CRYSTALS, ATOMS, 3))
    is_atom, forces = random.random((CRYSTALS, ATOMS)) < 0.95, np.zeros_like(x)
    for i, (cell, kept) in enumerate(zip(cells, is_atom)):
        forces[i, kept] = lennard_jones_forces(x[i, kept], cell) / FORCE_UNIT
    x, cells, forces = (
        ms.Tensor(each, ms.float32) for each in (x.reshape(-1, 3), cells, forces.reshape(-1, 3))
    )
    return x, cells, ms.Tensor(np.repeat(np.arange(CRYSTALS), ATOMS)), ms.Tensor(is_atom.ravel()), forces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--picture", default="forces.png", help="the file to draw in")
    arguments = parser.parse_args()
    ms.set_seed(0)
    random, network = np.random.default_rng(0), ForceField(CRYSTALS * ATOMS * MOST_NEIGHBOURS)
    optimizer = nn.Adam(network.trainable_params(), np.geomspace(0.03, 0.003, arguments.steps).tolist())

    def loss(inputs: tuple[ms.Tensor, ...], forces: ms.Tensor) -> ms.Tensor:
        return ((network(*inputs) - forces) ** 2).mean()

    @ms.jit
    def train(
        x: ms.Tensor, cells: ms.Tensor, batch: ms.Tensor, is_atom: ms.Tensor, forces: ms.Tensor
    ) -> ms.Tensor:
        value, gradients = ms.value_and_grad(loss, None, optimizer.parameters)(
            (x, cells, batch, is_atom), forces
        )
        optimizer(gradients)
        return value

    for step in range(1, arguments.steps + 1):
        value = train(*crystals(random))
        if step % 50 == 0:
            print(f"step {step}/{arguments.steps}: loss {float(value):.5f}", flush=True)

    pairs = []
    for _ in range(8):
        x, cells, batch, is_atom, forces = crystals(random)
        pairs.append(
            np.stack([network(x, cells, batch, is_atom).asnumpy(), forces.asnumpy()])[:, is_atom.asnumpy()]
        )
    predicted, true = FORCE_UNIT * np.concatenate(pairs, 1)
    print(f"spread of the labels: {true.std():.3f}")
    print(f"held-out force error: {np.sqrt(np.mean((predicted - true) ** 2)):.3f}")

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Lennard-Jones force", ylabel="Predicted force", aspect="equal")
    axes.axline((0, 0), slope=1, color="grey", linestyle="--")
    axes.scatter(true, predicted, s=4)
    figure.savefig(arguments.picture)
    print(f"Saved {arguments.picture}.")


if __name__ == "__main__":
    main()
