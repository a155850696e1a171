"""The mock refuses what CANN refuses. Otherwise the other tests would say little about the binding."""

import math

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import nearest
from mindspore_cdist._ops.ascend.diagflat import DIAG_FLAT
from mindspore_cdist._ops.ascend.matrix import CDIST, DTYPES, PDIST
from mindspore_cdist._ops.framework.custom import Aclnn, Signature

pytestmark = pytest.mark.usefixtures("log")

# MindIR files of format version 1 call it.
CDIST_BACKWARD = Signature("aclnnCdistBackward", ("grad", "x1", "x2", "cdist"), (("p", "float"),))


def launch(signature, shapes, *scalars, dtype=ms.float32, **attributes):
    tensors = [ms.Tensor(np.ones(shape, "f"), dtype) for shape in shapes]
    return Aclnn(signature, DTYPES, None, **attributes)(*tensors, *scalars).asnumpy()


@pytest.mark.parametrize(
    ("signature", "shapes", "scalars", "reason"),
    [
        (CDIST, [(2, 2)] * 2, (2.0, 0), "p=2 needs compute_mode 2"),
        (CDIST, [(2, 2)] * 2, (-1.0, 2), "p is negative"),
        (CDIST, [(1,) * 8] * 2, (1.0, 2), "BroadcastTo stops at rank 8"),
        (CDIST_BACKWARD, [(1,) * 8] * 4, (2.0,), "is outside"),
        (CDIST_BACKWARD, [(1, 2, 2), (1, 2, 2), (2, 2), (1, 2, 2)], (2.0,), "ranks differ"),
        (CDIST_BACKWARD, [(3, 2, 2), (1, 2, 2), (3, 2, 2), (3, 2, 2)], (2.0,), "does not fit"),
        (PDIST, [(2, 2, 2)], (2.0,), "is outside"),
    ],
)
def test_refuses(signature, shapes, scalars, reason):
    with pytest.raises(RuntimeError, match=reason):
        launch(signature, shapes, *scalars)


def test_refuses_pdist_in_bfloat16():
    with pytest.raises(RuntimeError, match="bfloat16 is not supported"):
        launch(PDIST, [(2, 2)], 2.0, dtype=ms.bfloat16)


def test_adds_at_indices_in_a_changing_order():
    x1, x2 = (ms.Tensor(np.random.default_rng(n).normal(size=(n, 4)), ms.float32) for n in (200, 3))
    gradient = ms.grad(lambda x2: nearest(x1, x2)[0].sum())
    assert len({gradient(x2).asnumpy().tobytes() for _ in range(4)}) > 1


def test_poisons_what_cann_leaves_unwritten():
    assert np.isnan(launch(CDIST_BACKWARD, [(2, 0), (2, 3), (0, 3), (2, 0)], 2.0)).all()
    assert np.isnan(launch(CDIST_BACKWARD, [(2, 2)] * 4, math.inf)).all()
    assert np.isnan(launch(DIAG_FLAT, [(0,)], 2, offset=2)).all()
