"""Large Euclidean calls under portable() use a matrix product, and lose no accuracy by it."""

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import cdist, nearest, pdist, portable
from tests import reference
from tests.mindir import primitives_in
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    bfloat16,
    call,
    gradients,
    run,
    to_tensor,
    uniform,
)
from tests.table.hard_rows import hard_rows

pytestmark = [pytest.mark.cpu, pytest.mark.portable]


@pytest.fixture(autouse=True)
def _product_route(as_if_large):
    with portable():
        yield


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_one_graph_takes_each_branch(mode):
    def both(x1, x2):
        return cdist(x1, x2), nearest(x1, x2, 2)[0]

    cell = Call(both)
    for kind in ("offset", "tight_clusters", "inf"):
        x1, x2 = hard_rows(kind)
        for got, want in zip(run(cell, x1, x2), (reference.cdist(x1, x2), reference.nearest(x1, x2, 2)[0])):
            assert_accurate(got, want)


def test_half_types_and_pdist_gradients():
    x = hard_rows("clusters")[0].astype(bfloat16)
    assert_accurate(call(cdist, x, x, squared=True), reference.cdist(x, x, squared=True))
    assert_close(gradients(pdist, x.astype("f"))[0], reference.pdist_grad(x)[0], atol=1e-4)


def distances(x1, x2):
    return cdist(x1, x2)


def force(x1, x2):
    return ms.grad(distances)(x1, x2)


def penalty(x1, x2):
    return (force(x1, x2) ** 2).sum()


def test_second_derivatives(mode):
    x1, x2 = hard_rows("random", 6, 8, 4)
    want = call(ms.grad(penalty), x1.astype(float), x2.astype(float))  # float64 keeps the differences.
    assert_close(call(ms.grad(penalty), x1, x2), want, atol=1e-5 * np.abs(want).max())


def test_vmap_of_a_gradient():
    x1, x2 = uniform(1, (2, 6, 4)), uniform(2, (8, 4))
    assert_close(call(ms.vmap(force, (0, None)), x1, x2), reference.cdist_grad(x1, x2)[0], atol=1e-5)


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_a_mindir_file_holds_the_product(mode, tmp_path):
    def both(x1, x2):
        return cdist(x1, x2), nearest(x1, x2, 2)[0]

    path = tmp_path / "model.mindir"
    ms.export(Call(both), *map(to_tensor, hard_rows("random")), file_name=str(path), file_format="MINDIR")
    assert "BatchMatMul" in primitives_in(path) and "Custom" not in primitives_in(path)
    loaded = ms.nn.GraphCell(ms.load(str(path)))
    for x1, x2 in map(hard_rows, ("offset", "duplicates")):
        for got, want in zip(run(loaded, x1, x2), (reference.cdist(x1, x2), reference.nearest(x1, x2, 2)[0])):
            assert_accurate(got, want)


def test_mixed_precision_does_not_narrow_the_product(mode):
    x1, x2 = (100 * x for x in hard_rows("random"))
    assert_accurate(
        run(ms.amp.auto_mixed_precision(Call(distances), "auto"), x1, x2), reference.cdist(x1, x2)
    )
