"""Labels handwritten digits by their nearest neighbours in a bank that is split between processes.

    msrun --worker_num=2 --local_worker_num=2 --master_addr=127.0.0.1 --join=True examples/sharded_search.py

Each process searches its own part of the bank, and all of them get the neighbours in the whole.
"""

import mindspore as ms
import numpy as np
from mindspore.communication import get_group_size, get_rank, init
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from mindspore_cdist import gather
from mindspore_cdist.distributed import sharded_nearest

NEIGHBOURS = 5


def main() -> None:
    init()
    rank = get_rank()
    pixels, digits = load_digits(return_X_y=True)
    bank, queries, bank_digits, query_digits = train_test_split(pixels, digits, random_state=0)
    shard = np.array_split(bank, get_group_size())[rank]

    _, indices = sharded_nearest(ms.Tensor(queries, ms.float32), ms.Tensor(shard, ms.float32), NEIGHBOURS)

    votes = [
        np.bincount(neighbours).argmax() for neighbours in gather(ms.Tensor(bank_digits), indices).asnumpy()
    ]
    accuracy = np.mean(votes == query_digits)
    print(f"rank {rank} holds {len(shard)} of {len(bank)} images; accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main()
