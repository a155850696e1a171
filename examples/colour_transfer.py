"""Gives each of scikit-learn's two sample photographs the other's colours, by optimal transport.

    python examples/colour_transfer.py --picture colours.png

Each half-step of Sinkhorn's algorithm is one `softmin`, so the matrix of costs, which for 20,000 pixels a
side would take 1.6 GB, never exists. The gradient of the same `softmin` then moves every pixel.
"""

import argparse

import mindspore as ms
import numpy as np
from matplotlib.image import imsave
from sklearn.datasets import load_sample_images

from mindspore_cdist import softmin

# Cooling from the size of the colour cube takes far fewer steps than starting cold.
TEMPERATURES = np.geomspace(0.5, 0.005, 40).tolist()


def potential(x: ms.Tensor, others: ms.Tensor, of_others: ms.Tensor, temperature: float) -> ms.Tensor:
    """One half-step, between sets of equal weights."""
    log_weights = of_others / temperature - float(np.log(len(others)))
    return softmin(x, others, temperature, bias=log_weights, squared=True)


def sinkhorn(a: ms.Tensor, b: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    of_b = ms.ops.zeros(len(b))
    for step, temperature in enumerate(TEMPERATURES, 1):
        of_a = potential(a, b, of_b, temperature)
        of_b = potential(b, a, of_a, temperature)
        cost = float(of_a.mean() + of_b.mean())
        print(f"step {step}/{len(TEMPERATURES)}: temperature {temperature:.4f}, cost {cost:.4f}", flush=True)
    return of_a, of_b


def recoloured(photograph: np.ndarray, palette: ms.Tensor, of_palette: ms.Tensor) -> np.ndarray:
    """Each colour moves to the mean of those that it is sent to, which is half a gradient away."""
    colours, places = np.unique(photograph.reshape(-1, 3), axis=0, return_inverse=True)
    gradient = ms.grad(potential)(ms.Tensor(colours), palette, of_palette, TEMPERATURES[-1])
    return (colours - gradient.asnumpy() / 2)[places].reshape(photograph.shape).clip(0, 1)


def histogram_gap(one: np.ndarray, other: np.ndarray) -> float:
    """The mean distance between equal quantiles of each channel."""
    return np.abs(np.sort(one.reshape(-1, 3), axis=0) - np.sort(other.reshape(-1, 3), axis=0)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--picture", default="colours.png", help="the file to draw in")
    parser.add_argument("--pixels", type=int, default=20_000, help="how many to match from each photograph")
    arguments = parser.parse_args()

    china, flower = (np.float32(image / 255) for image in load_sample_images().images)
    random = np.random.default_rng(0)
    a, b = (ms.Tensor(random.choice(image.reshape(-1, 3), arguments.pixels)) for image in (china, flower))
    of_a, of_b = sinkhorn(a, b)

    print("Moving every pixel.", flush=True)
    new_china, new_flower = recoloured(china, b, of_b), recoloured(flower, a, of_a)
    print(f"histogram gap before: {histogram_gap(china, flower):.4f}")
    print(
        f"histogram gap after: {max(histogram_gap(new_china, flower), histogram_gap(new_flower, china)):.4f}"
    )
    imsave(arguments.picture, np.vstack([np.hstack([china, flower]), np.hstack([new_china, new_flower])]))
    print(f"Saved {arguments.picture}.")


if __name__ == "__main__":
    main()
