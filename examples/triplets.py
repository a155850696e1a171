"""Learns an embedding of handwritten digits with the batch-hard triplet loss, by the cosine distance.

    python examples/triplets.py

In each batch, `nearest` finds every image's farthest image of the same digit and its nearest of another. The
embedding is judged by labelling each test image as its nearest other test image is.
"""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from mindspore_cdist import gather, nearest

DIMENSIONS, BATCH, STEPS, MARGIN = 8, 32, 800, 0.3


def triplet_loss(points: ms.Tensor, digits: ms.Tensor) -> ms.Tensor:
    is_same = digits[:, None] == digits
    positive, _ = nearest(points, points, metric="cosine", mask=is_same, exclude_self=True, largest=True)
    negative, _ = nearest(points, points, metric="cosine", mask=~is_same)
    # An image without a partner gets -inf or inf, and so adds nothing.
    return ops.relu(positive - negative + MARGIN).mean()


def main() -> None:
    ms.set_seed(1)
    pixels, digits = load_digits(return_X_y=True)
    pixels = (pixels - pixels.mean(0)) / 16  # Or all images would start in one direction, and stay there.
    train_images, test_images, train_digits, test_digits = train_test_split(
        pixels.astype(np.float32), digits.astype(np.int32), random_state=0
    )
    embed = nn.SequentialCell(nn.Dense(64, 128), nn.ReLU(), nn.Dense(128, DIMENSIONS))
    optimizer = nn.AdamWeightDecay(embed.trainable_params(), learning_rate=0.003)

    def loss(images: ms.Tensor, digits: ms.Tensor) -> ms.Tensor:
        return triplet_loss(embed(images), digits)

    def accuracy() -> float:
        points = embed(ms.Tensor(test_images))
        _, neighbours = nearest(points, points, metric="cosine", exclude_self=True)
        return float(np.mean(gather(ms.Tensor(test_digits), neighbours[:, 0]).asnumpy() == test_digits))

    loss_and_gradients = ms.jit(ms.value_and_grad(loss, None, optimizer.parameters))
    random = np.random.default_rng(0)
    print(f"test accuracy before: {accuracy():.3f}")
    for step in range(1, STEPS + 1):
        batch = random.choice(len(train_images), BATCH, replace=False)
        value, gradients = loss_and_gradients(ms.Tensor(train_images[batch]), ms.Tensor(train_digits[batch]))
        optimizer(gradients)
        if step % 200 == 0:
            print(f"step {step}: loss {float(value):.4f}")
    print(f"test accuracy after: {accuracy():.3f}")


if __name__ == "__main__":
    main()
