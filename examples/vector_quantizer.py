"""A bfloat16 vector quantiser, trained inside a small autoencoder of handwritten digits.

    python examples/vector_quantizer.py

The search runs in bfloat16. `out_dtype` returns its distances unrounded, so that the loss is in float32.
"""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from sklearn.datasets import load_digits

from mindspore_cdist import gather, nearest

CODES, CODES_PER_IMAGE, CODE_LENGTH, STEPS = 32, 8, 2, 300


class VectorQuantizer(nn.Cell):
    """Replaces each vector with its nearest code. Returns the codes, their indices and a loss."""

    def __init__(self, codebook: np.ndarray) -> None:
        super().__init__()
        self.codebook = ms.Parameter(ms.Tensor(codebook, ms.float32))

    def construct(self, vectors: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        distances, indices = nearest(
            vectors.astype(ms.bfloat16), self.codebook.astype(ms.bfloat16), squared=True, out_dtype=ms.float32
        )
        indices = indices.squeeze(-1)
        # The gradient passes straight through the choice of a code.
        codes = vectors + ops.stop_gradient(gather(self.codebook, indices) - vectors)
        return codes, indices, distances.mean()


class Autoencoder(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        latent = CODES_PER_IMAGE * CODE_LENGTH
        self.encode = nn.Dense(64, latent, activation="tanh")
        self.quantize = VectorQuantizer(np.random.default_rng(0).uniform(-1, 1, (CODES, CODE_LENGTH)))
        self.decode = nn.SequentialCell(nn.Dense(latent, 64), nn.ReLU(), nn.Dense(64, 64))

    def construct(self, images: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor, ms.Tensor]:
        codes, indices, commitment = self.quantize(self.encode(images).reshape(-1, CODE_LENGTH))
        error = (self.decode(codes.reshape(len(images), -1)) - images).square().mean()
        return error + 0.05 * commitment, error, indices


def main() -> None:
    ms.set_seed(1)
    pixels = load_digits().data / 16
    images = ms.Tensor(pixels, ms.float32)
    network = Autoencoder()
    optimizer = nn.AdamWeightDecay(network.trainable_params(), learning_rate=0.003)
    gradients = ms.jit(ms.grad(network, None, optimizer.parameters, has_aux=True))
    for _ in range(STEPS):
        optimizer(gradients(images)[0])

    _, error, indices = network(images)
    print(f"bits for each image: {CODES_PER_IMAGE * np.log2(CODES):.0f}")
    print(f"codes in use: {len(np.unique(indices.asnumpy()))} of {CODES}")
    print(f"variance explained: {1 - float(error) / pixels.var(0).mean():.3f}")


if __name__ == "__main__":
    main()
