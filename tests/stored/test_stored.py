"""What each release stored still loads. tests/stored/write.py wrote the files under that release."""

import pickle
import shutil

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn
from mindspore.train import serialization

import mindspore_cdist as mc
from tests import reference
from tests.mindir import kernels_in
from tests.routes.test_mindir import ATTRIBUTES
from tests.stored.write import BATCH, CELL, CODEBOOK, Everything
from tests.support import ROOT, assert_accurate, assert_close, assert_identical, call, run, to_tensor, uniform
from tests.table.soft_minima import Exact

pytestmark = [pytest.mark.cpu, pytest.mark.parametrize("mode", ["graph"], indirect=True)]

VERSIONS = [ROOT / "tests/stored" / number for number in "1234"]
X = uniform(1, (5, 3), np.float64, scale=3)


def assert_everything(got):
    mask, ones = np.array([True, False, True, True]), np.ones((5, 2))
    squares, indices = reference.nearest(X, CODEBOOK, 2, x2_mask=mask, squared=True)
    for values, want in zip(got, (reference.cdist(X, CODEBOOK, 1.7), reference.pdist(X, 3), squares)):
        assert_accurate(values, want)
    for values, want in zip(got[3:], (indices, reference.diagflat(X, 1), X // 0.25)):
        assert_identical(values, want)
    derivatives = (
        reference.nearest_grad(X, CODEBOOK, reference.nearest(X, CODEBOOK, 2)[1], weights=ones)[0],
        reference.pdist_grad(X, 3, np.ones(10))[0],
        np.ones_like(X),
        np.full_like(X, 2 * len(CODEBOOK)),
    )
    for values, want in zip(got[6:], derivatives):
        assert_close(values, want, atol=1e-12)
    assert len(got) == 10


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_mindir(folder, mode):
    stored = (folder / "all.mindir").read_bytes()
    assert_everything(run(nn.GraphCell(mc.load(folder / "all.mindir")), X))
    assert (folder / "all.mindir").read_bytes() == stored


@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_what_version_2_added(folder, mode):
    got = run(nn.GraphCell(mc.load(folder / "additions.mindir")), X)
    farthest, nearest, (matrix, pairs, by_x), (plain, soft, by_rows) = got[:2], got[2:4], got[4:7], got[7:]
    cosines, among_x = reference.cosine(X, CODEBOOK), reference.cosine(X, X)
    wanted = reference.best(reference.cdist(X, X), 3, 5, True, exclude_self=True), reference.best(cosines, 2)
    for (distances, indices), (want, order) in zip((farthest, nearest), wanted):
        assert_accurate(distances, want)
        assert_identical(indices, order)
    assert_accurate(matrix, cosines)
    assert_accurate(pairs, among_x[np.triu_indices(5, 1)])
    assert_close(by_x, reference.cosine_grad(X, CODEBOOK, np.ones((5, 4)))[0], atol=1e-12)
    Exact(X, CODEBOOK, 2.0, squared=True).assert_values(plain)
    Exact(X, X, 0.5, bias=X[:, 0], metric="cosine", exclude_self=True).assert_values(soft)
    assert_close(by_rows, soft_gradient(X), atol=1e-12)


def soft_gradient(x):
    shares = Exact(x, x, 0.5, bias=x[:, 0], metric="cosine", exclude_self=True).shares
    return sum(reference.cosine_grad(x, x, shares)) + np.outer(-0.5 * shares.sum(0), [1, 0, 0])


def edges_of(x):
    return reference.radius_graph(x, 4.5, batch=BATCH, cell=CELL, max_neighbours=4, reach=4)


def edge_gradient(x):
    ((neighbours, centres), vectors, _), by_rows = edges_of(x), np.zeros_like(x)
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    np.add.at(by_rows, neighbours, directions)
    np.add.at(by_rows, centres, -directions)
    return by_rows


@pytest.mark.parametrize("folder", VERSIONS[2:], ids=lambda folder: folder.name)
def test_what_version_3_added(folder, mode):
    got = run(nn.GraphCell(mc.load(folder / "neighbourhoods.mindir")), X)
    distances, indices, counts, picks, products, soft_change, edges, lengths, shifts, by_rows, change = got
    matrix = reference.cdist(X, CODEBOOK)
    for row, own_distances, own_indices, count in zip(matrix, distances, indices, counts):
        inside = np.flatnonzero(row <= 4)
        assert (count, list(own_indices)) == (len(inside), [*inside, *inside[[0, 0]]][:3])
        assert_accurate(own_distances, row[own_indices])
    among_x = reference.cdist(X, X)[:, 1:]
    assert list(picks) == [1, 1 + among_x[1].argmax(), 1 + among_x[picks[:2]].min(0).argmax()]
    assert_close(products, -X @ CODEBOOK.T, atol=1e-12)
    want_edges, vectors, want_shifts = edges_of(X)
    assert_identical(edges, want_edges)
    assert_identical(shifts, want_shifts)
    assert_accurate(lengths, np.linalg.norm(vectors, axis=1))
    assert_close(by_rows, edge_gradient(X), atol=1e-12)
    for values, gradient, step in (
        (soft_change, soft_gradient, 1e-6),
        (change, edge_gradient, 1e-6 * CODEBOOK[2]),
    ):
        assert_close(values, (gradient(X + step) - gradient(X - step)) / 2e-6, atol=1e-7)


def test_what_version_4_added(mode):
    def energy(x):
        (neighbours, centres), vectors, _ = edges_of(x)
        return reference.segment_sum(vectors * vectors * x[neighbours], centres, 5)

    def forces(x):
        return reference.by_differences(lambda x: energy(x).sum(), [x], 1e-4)[0]

    got = run(nn.GraphCell(mc.load(VERSIONS[3] / "messages.mindir")), X)
    for values, want in zip(got, (energy(X), forces(X), (forces(X + 1e-3) - forces(X - 1e-3)) / 2e-3)):
        assert_close(values, want, atol=1e-6)


def test_a_file_with_softmins_refusal_loads_and_refuses(mode):
    network = nn.GraphCell(mc.load(VERSIONS[1] / "second_order.mindir"))
    with pytest.raises(RuntimeError, match="For 'Softmin', a second derivative"):
        run(network, X)


def test_the_files_hold_every_symbol(mode):
    symbols = {kernel["reg_op_name"] for path in VERSIONS[-1].glob("*.mindir") for kernel in kernels_in(path)}
    assert symbols == set(ATTRIBUTES)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_pickles(folder, mode):
    stored = pickle.loads((folder / "all.pickle").read_bytes())
    objects, patched = stored.pop("objects"), stored.pop("patched")
    assert stored.pop("sharded_nearest") is mc.distributed.sharded_nearest
    assert stored == {name: getattr(mc, name) for name in stored}
    for cdist, pdist, _, *dividers in (objects, patched):
        assert_accurate(call(cdist, X, CODEBOOK), reference.cdist(X, CODEBOOK, 1.7))
        assert_accurate(call(pdist, X), reference.pdist(X, 3))
        for divide in dividers:
            assert_identical(call(divide, np.int64([2**53 + 1]), np.int64([1])), np.int64([2**53 + 1]))
    assert_identical(call(objects[2], X), reference.diagflat(X, 1))
    assert_identical(call(patched[2], X), reference.diagflat(X, 0))


def test_load_finds_weights_that_are_beside_the_file(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "TOTAL_SAVE", 0)  # As for a network of over 1 GB.
    ms.export(Everything(), to_tensor(X), file_name=str(tmp_path / "big"), file_format="MINDIR")
    file, here = tmp_path / "big_graph.mindir", mc._ops.framework.custom.LIBRARY.encode()
    assert_everything(run(nn.GraphCell(mc.load(str(file))), X))
    moved = file.read_bytes().replace(here, b"/X" + here[2:])
    file.unlink()
    file.write_bytes(moved)
    assert_everything(run(nn.GraphCell(mc.load(file)), X))


def test_load_refuses_other_files(mode, tmp_path):
    with pytest.raises(FileNotFoundError):
        mc.load(tmp_path / "absent.mindir")
    shutil.copy(ROOT / "README.md", tmp_path / "text.mindir")
    with pytest.raises(ValueError, match="must be unencrypted MindIR"):
        mc.load(tmp_path / "text.mindir")
