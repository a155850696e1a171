"""p=2 by a matrix product: its values, and what it launches."""

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as api
from mindspore_cdist._ops.ascend.array_ops import AscendOps
from mindspore_cdist._ops.composite import sizes
from mindspore_cdist._ops.framework.context import Context
from tests import reference
from tests.ascend import counts
from tests.ascend.device import test_values
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    gradients,
    run,
    uniform,
)
from tests.table.hard_rows import check_gradients, check_hard_rows, check_values, hard_rows
from tests.table.routes import Route


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_one_graph_takes_each_branch(mode, as_if_large):
    def both(x1, x2):
        return api.cdist(x1, x2), api.nearest(x1, x2, 2)[0]

    cell = Call(both)
    for kind in ("offset", "tight_clusters", "all_equal"):
        x1, x2 = hard_rows(kind)
        for got, want in zip(run(cell, x1, x2), (reference.cdist(x1, x2), reference.nearest(x1, x2, 2)[0])):
            assert_accurate(got, want)


@pytest.mark.parametrize("shapes", [((2, 1, 6, 5), (3, 30, 5)), ((2, 3, 2, 5), (30, 5))])
def test_batches_and_blocks(shapes, as_if_large, monkeypatch):
    monkeypatch.setattr(sizes, "BLOCK_PAIRS", 100)
    x1, x2 = uniform(1, shapes[0], shift=1000), uniform(2, shapes[1], shift=1000)
    x2[..., 7, :] = x1.reshape(-1, 5)[-1]
    check_hard_rows(Route(), x1, x2)
    test_values.check_pdist(shapes[1], bfloat16, p=2)


def test_long_rows():
    check_values(Route(), *hard_rows("clusters", 20, 40, 3000))


def test_vmap_of_a_gradient(as_if_large):
    def force(x1, x2):
        return ms.grad(counts.distances)(x1, x2)

    x1, x2 = uniform(1, (2, 6, 4)), uniform(2, (8, 4))
    assert_close(call(ms.vmap(force, (0, None)), x1, x2), reference.cdist_grad(x1, x2)[0], atol=1e-5)


def test_the_product_keeps_float32_whatever_the_global_setting(log, as_if_large):
    ms.device_context.ascend.op_precision.matmul_allow_hf32(True)
    check_gradients(Route(), *hard_rows("random"))
    assert {launch.scalars for launch in log.launches("aclnnBatchMatMul")} == {(0,)}


def test_compute_mode_and_mostly_near_blocks_use_the_differences(log, as_if_large):
    call(api.cdist, *hard_rows("random"), compute_mode="donot_use_mm_for_euclid_dist")
    assert log.launches("aclnnCdist") and not log.launches("aclnnBatchMatMul")
    for kind, is_whole in ("random", False), ("all_equal", True):
        log.clear()
        call(api.cdist, *hard_rows(kind))
        assert {launch.tensors[2].shape[1:] != (1, 1) for launch in log.launches("aclnnCdist")} == {is_whole}


def test_large_weights_on_small_rows(as_if_large):
    (x1, x2), weights = (x * np.float32(1e-11) for x in hard_rows("random")), uniform(1, (45, 70), scale=1e30)
    for got, want in zip(
        gradients(api.cdist, x1, x2, weights=weights), reference.cdist_grad(x1, x2, weights=weights)
    ):
        assert_close(got, want, atol=1e-5 * np.abs(want).max())


def test_near_pairs_past_2_to_the_24_keep_their_rows():
    """No test can afford so many pairs, whose indices CANN may divide in float32."""
    columns, indices = 8191, np.arange(2**26 - 9000, 2**26)
    xp = AscendOps(Context("ascend", "Ascend", is_eager=True))
    assert_identical(call(xp.row_of, indices, rows=8194, columns=columns), np.int32(indices // columns))
