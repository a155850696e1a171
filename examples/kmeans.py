"""k-means on handwritten digits, with all restarts in one call of `ops.Cdist`.

    mindspore-cdist run examples/kmeans.py

The script uses only MindSpore's names. MindSpore's own Cdist refuses it, as the two inputs differ in rank.
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

RESTARTS, CLUSTERS, MOST_STEPS = 4, 10, 100


class LloydStep(nn.Cell):
    """Moves the centres `[restart, cluster, pixel]` to the means of their images `[image, pixel]`."""

    def __init__(self) -> None:
        super().__init__()
        self.cdist = ops.Cdist(p=2.0)

    def construct(self, images: ms.Tensor, centres: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        distances = self.cdist(images, centres)
        labels = distances.argmin(-1).astype(ms.int64)
        sums = ops.stack([ops.unsorted_segment_sum(images, own, CLUSTERS) for own in ops.unstack(labels)])
        ones = ops.ones((len(images), 1))
        counts = ops.stack([ops.unsorted_segment_sum(ones, own, CLUSTERS) for own in ops.unstack(labels)])
        means = sums / counts.clamp(min=1)
        return ops.where(counts > 0, means, centres), labels, distances.amin(-1).square().sum(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mode", choices=("pynative", "graph", "jit"), default="pynative")
    mode = parser.parse_args().mode
    ms.set_context(mode=ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE)
    step = ms.jit(LloydStep()) if mode == "jit" else LloydStep()

    pixels, digits = load_digits(return_X_y=True)
    starts = np.random.default_rng(0).choice(pixels, (RESTARTS, CLUSTERS), replace=False)
    images, centres = ms.Tensor(pixels, ms.float32), ms.Tensor(starts, ms.float32)
    print(f"Clustering {images.shape} against {centres.shape} in {mode} mode.")

    for _ in range(MOST_STEPS):
        previous = centres
        centres, labels, inertias = step(images, centres)
        if ops.equal(centres, previous).all():
            break

    scores = [adjusted_rand_score(digits, found) for found in labels.asnumpy()]
    for restart, (inertia, score) in enumerate(zip(inertias.asnumpy(), scores)):
        print(f"restart {restart}: inertia {inertia:.0f}, agreement with the digits {score:.3f}")
    best = int(inertias.argmin())
    print(f"best inertia: {float(inertias[best]):.0f}")
    print(f"its adjusted Rand index: {scores[best]:.3f}")


if __name__ == "__main__":
    main()
