"""Relaxes a squeezed and shaken Lennard-Jones crystal, atoms and cell, to its known lattice constant.

    python examples/crystal.py --picture energy.png

`radius_graph` lists each atom's neighbours and their periodic images. The gradient of its distances gives the
forces and the stress.
"""

from __future__ import annotations

import argparse

import mindspore as ms
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

from mindspore_cdist import radius_graph

CELLS, CUTOFF = 3, 8.0  # Cubes along a side, and a reach of nearly twice that side.
# Of face-centred cubic, from the lattice sums of r^-12 and r^-6, in units of sigma and epsilon.
SUM_12, SUM_6 = 12.13188, 14.45392
KNOWN_CONSTANT, KNOWN_ENERGY = 2**0.5 * (2 * SUM_12 / SUM_6) ** (1 / 6), -(SUM_6**2) / (2 * SUM_12)


def pair_energy(distance: ms.Tensor | float) -> ms.Tensor | float:
    return 4 * (distance**-12 - distance**-6)


def energy_per_atom(fractions: ms.Tensor, cell: ms.Tensor) -> ms.Tensor:
    """Shifted to 0 at the cutoff, so that it does not jump when a pair crosses. Each pair comes twice."""
    distances = radius_graph(fractions @ cell, CUTOFF, cell=cell)[1]
    return (pair_energy(distances) - pair_energy(CUTOFF)).sum() / (2 * len(fractions))


def spoiled_crystal() -> tuple[np.ndarray, np.ndarray]:
    random, basis = np.random.default_rng(0), np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    fractions = (np.array(list(np.ndindex(CELLS, CELLS, CELLS)))[:, None] + basis).reshape(-1, 3) / CELLS
    cell = CELLS * (np.diag([1.47, 1.62, 1.52]) + random.normal(0, 0.03, (3, 3)))
    return fractions + random.normal(0, 0.008, fractions.shape), cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--picture", default="energy.png", help="the file to draw in")
    arguments = parser.parse_args()
    with_gradients, energies = ms.value_and_grad(energy_per_atom, (0, 1)), []

    def evaluate(values: np.ndarray) -> tuple[float, np.ndarray]:
        """The last three rows are the cell. The scale makes a unit step a modest one for both parts."""
        rows = values.reshape(-1, 3) / 10
        energy, gradients = with_gradients(ms.Tensor(rows[:-3]), ms.Tensor(rows[-3:]))
        energies.append(min([float(energy), *energies]))
        print(f"step {len(energies)}: energy per atom {float(energy):.5f}", flush=True)
        return float(energy), np.concatenate([each.asnumpy() for each in gradients]).ravel() / 10

    start = np.concatenate(spoiled_crystal())
    cell = (
        minimize(evaluate, start.ravel() * 10, jac=True, method="L-BFGS-B", tol=1e-8).x[-9:].reshape(3, 3)
        / 10
    )
    for label, each in ("before", start[-3:]), ("after", cell):
        print(f"spread of the sides {label}: {np.ptp(np.linalg.norm(each, axis=1)) / CELLS:.4f}")
    print(f"lattice constant: {np.linalg.det(cell) ** (1 / 3) / CELLS:.4f}")
    print(f"known, without a cutoff: {KNOWN_CONSTANT:.4f}")

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Evaluation", ylabel="Lowest energy per atom")
    axes.plot(range(1, len(energies) + 1), energies, marker=".")
    axes.axhline(KNOWN_ENERGY, color="grey", linestyle="--", label="The perfect crystal, without a cutoff")
    axes.legend()
    figure.savefig(arguments.picture)
    print(f"Saved {arguments.picture}.")


if __name__ == "__main__":
    main()
