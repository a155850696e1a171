"""Gives each of scikit-learn's two sample photographs the other's colours, by optimal transport.

    python examples/colour_transfer.py --picture colours.png

Each half-step of Sinkhorn's algorithm is one `softmin`, so the matrix of costs, which for 68,000 pixels a
side would take 19 GB, never exists. The gradient of the same `softmin` then moves every pixel.
"""

import argparse

import mindspore as ms
import numpy as np
from matplotlib.image import imsave
from sklearn.datasets import load_sample_images

from mindspore_cdist import softmin

# Cooling from the size of the colour cube takes far fewer steps than starting cold. A warm step is as smooth
# on a sample of the pixels, and a cold one skips most pairs, so the sample grows until it holds them all.
TEMPERATURES = np.geomspace(0.5, 1e-4, 80).tolist()
SHARES = np.clip(1.3e-4 / np.array(TEMPERATURES), 0.05, 1)


def potential(x: ms.Tensor, others: ms.Tensor, of_others: ms.Tensor, temperature: float) -> ms.Tensor:
    """One half-step, between sets of equal weights."""
    log_weights = of_others / temperature - float(np.log(len(others)))
    return softmin(x, others, temperature, bias=log_weights, squared=True)


def sinkhorn(first: np.ndarray, second: np.ndarray) -> tuple[ms.Tensor, ms.Tensor]:
    """The pixels come shuffled, so that their first few are a fair sample."""
    b, of_b = ms.Tensor(second[:100]), ms.ops.zeros(100)
    for step, (temperature, share) in enumerate(zip(TEMPERATURES, SHARES), 1):
        count = round(share * len(first))
        a = ms.Tensor(first[:count])
        of_a = potential(a, b, of_b, temperature)
        b = ms.Tensor(second[:count])
        of_b = potential(b, a, of_a, temperature)
        cost = float(of_a.mean() + of_b.mean())
        print(f"step {step}/{len(SHARES)}: {count} pixels at {temperature:.4f}, cost {cost:.4f}", flush=True)
    return of_a, of_b


def recoloured(photograph: np.ndarray, palette: np.ndarray, of_palette: ms.Tensor) -> np.ndarray:
    """Each colour moves to the mean of those that it is sent to, which is half a gradient away."""
    colours = ms.Tensor(photograph.reshape(-1, 3))
    gradient = ms.grad(potential)(colours, ms.Tensor(palette), of_palette, TEMPERATURES[-1])
    return (colours - gradient / 2).asnumpy().reshape(photograph.shape).clip(0, 1)


def histogram_gap(one: np.ndarray, other: np.ndarray) -> float:
    """The mean distance between equal quantiles of each channel."""
    return np.abs(np.sort(one.reshape(-1, 3), axis=0) - np.sort(other.reshape(-1, 3), axis=0)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--picture", default="colours.png", help="the file to draw in")
    parser.add_argument("--reduce", type=int, default=2, help="keep one row and one column in so many")
    arguments = parser.parse_args()

    every = slice(None, None, arguments.reduce)
    china, flower = (np.float32(image[every, every] / 255) for image in load_sample_images().images)
    a, b = (np.random.default_rng(0).permutation(image.reshape(-1, 3)) for image in (china, flower))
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
