"""Learns a small embedding of handwritten digits, by training through `ops.cdist` and `ops.pdist`.

    mindspore-cdist run examples/metric_learning.py

The script uses only MindSpore's names. Its loss pulls each image towards the proxy of its digit, and pushes
the proxies apart. Test images are then labelled as their nearest training image is.
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

DIMENSIONS, STEPS, MARGIN = 4, 150, 8.0


class ProxyLoss(nn.Cell):
    def __init__(self, embed: nn.Cell, proxies: np.ndarray) -> None:
        super().__init__()
        self.embed = embed
        self.proxies = ms.Parameter(ms.Tensor(proxies, ms.float32))
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, images: ms.Tensor, digits: ms.Tensor) -> ms.Tensor:
        pull = self.cross_entropy(-ops.cdist(self.embed(images), self.proxies), digits)
        return pull + 0.1 * ops.relu(MARGIN - ops.pdist(self.proxies)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mode", choices=("pynative", "graph", "jit"), default="pynative")
    mode = parser.parse_args().mode
    ms.set_context(mode=ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE)
    ms.set_seed(1)

    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split(pixels.astype(np.float32) / 16, digits.astype(np.int32), random_state=0)
    train_images, test_images, train_digits, test_digits = map(ms.Tensor, parts)

    embed = nn.SequentialCell(nn.Dense(64, 64), nn.ReLU(), nn.Dense(64, DIMENSIONS))
    loss = ProxyLoss(embed, np.random.default_rng(0).standard_normal((10, DIMENSIONS)))
    optimizer = nn.AdamWeightDecay(loss.trainable_params(), learning_rate=0.005)
    loss_and_gradients = ms.value_and_grad(loss, None, optimizer.parameters)
    if mode == "jit":
        loss_and_gradients = ms.jit(loss_and_gradients)

    def accuracy() -> float:
        neighbours = ops.cdist(embed(test_images), embed(train_images)).argmin(-1)
        return float((train_digits[neighbours] == test_digits).astype(ms.float32).mean())

    print(f"Embedding 64 pixels in {DIMENSIONS} dimensions, in {mode} mode.")
    print(f"test accuracy before: {accuracy():.3f}")
    for step in range(1, STEPS + 1):
        value, gradients = loss_and_gradients(train_images, train_digits)
        optimizer(gradients)
        if step % 50 == 0:
            print(f"step {step}: loss {float(value):.4f}")
    print(f"test accuracy after: {accuracy():.3f}")


if __name__ == "__main__":
    main()
