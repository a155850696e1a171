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
from tests.stored.write import CODEBOOK, Everything
from tests.support import ROOT, assert_accurate, assert_close, assert_identical, call, run, to_tensor, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.parametrize("mode", ["graph"], indirect=True)]

VERSIONS = [ROOT / "tests/stored/1"]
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
