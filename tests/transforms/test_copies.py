"""Operator objects, and Cells that hold them, can be copied, pickled and checkpointed."""

import copy
import pickle

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import mindspore_cdist
from mindspore_cdist import Cdist, DiagFlat, FloorDiv, Pdist, cdist
from tests import reference
from tests.support import assert_accurate, assert_identical, call, run, to_numpy, to_tensor, uniform

X, CODEBOOK = uniform(1, (4, 3)), uniform(2, (4, 3))

# Saved models hold these bytes, so they must always load.
PICKLES = {
    b"\x80\x02cmindspore_cdist\nCdist\nq\x00G?\xf8\x00\x00\x00\x00\x00\x00\x85q\x01Rq\x02.": (Cdist, 1.5),
    b"\x80\x02cmindspore_cdist\nPdist\nq\x00G@\x08\x00\x00\x00\x00\x00\x00\x85q\x01Rq\x02.": (Pdist, 3),
    b"\x80\x02cmindspore_cdist\nDiagFlat\nq\x00K\x02\x85q\x01Rq\x02.": (DiagFlat, 2),
    b"\x80\x02cmindspore_cdist\nFloorDiv\nq\x00)Rq\x01.": (FloorDiv,),
}


class Model(nn.Cell):
    def __init__(self, codebook=CODEBOOK, operators=None):
        super().__init__()
        self.codebook = ms.Parameter(to_tensor(codebook))
        self.cdist, self.pdist, self.diagflat, self.divide = operators or (
            kind(*arguments) for kind, *arguments in PICKLES.values()
        )

    def construct(self, x):
        return self.cdist(x, self.codebook), self.pdist(x), self.diagflat(x), self.divide(x, self.codebook)


def assert_outputs(got, codebook=CODEBOOK):
    assert_accurate(got[0], reference.cdist(X, codebook, 1.5))
    assert_accurate(got[1], reference.pdist(X, 3))
    assert_identical(got[2], reference.diagflat(X, 2))
    assert_identical(got[3], reference.floor_divide(X, codebook))


def calling(model):
    def function(x):
        return model(x)

    return function


def test_deepcopy_of_a_model_that_has_run(execute):
    student = Model()
    assert_outputs(execute(calling(student), X))
    teacher = copy.deepcopy(student)
    student.codebook.set_data(to_tensor(2 * CODEBOOK))
    assert_outputs(execute(calling(teacher), X))
    assert_outputs(run(student, X), 2 * CODEBOOK)


def test_stored_pickles_load(execute):
    assert_outputs(execute(calling(Model(operators=[pickle.loads(stored) for stored in PICKLES])), X))


def test_pickles_hold_only_the_public_name_and_arguments():
    for stored, (kind, *arguments) in PICKLES.items():
        assert pickle.dumps(kind(*arguments), protocol=2) == stored


def test_pickle_of_a_model_and_of_a_function():
    assert_outputs(run(pickle.loads(pickle.dumps(Model())), X))
    assert pickle.loads(pickle.dumps(cdist)) is cdist


def test_functions_pickle_by_their_public_names():
    for name in set(mindspore_cdist.__all__) - {"distributed", "patched"}:
        stored = pickle.dumps(getattr(mindspore_cdist, name), protocol=2)
        assert stored == f"\x80\x02cmindspore_cdist\n{name}\nq\x00.".encode("latin-1")


def test_patched_names_pickle_by_public_names():
    mindspore_cdist.patch("diagflat", "floor_divide")
    stored = pickle.dumps([ops.FloorDiv(), ops.floor_div, ops.diagflat, ops.Cdist(), ops.Pdist()], protocol=2)
    mindspore_cdist.unpatch()
    assert b"._" not in stored
    for divide in pickle.loads(stored)[:2]:
        assert divide(ms.Tensor([2**53 + 1]), 1).item() == 2**53 + 1


def test_deepcopy_of_a_patched_operator(patched):
    distances = copy.deepcopy(ops.Cdist(1))(to_tensor(X), to_tensor(CODEBOOK[None]))
    assert_accurate(to_numpy(distances), reference.cdist(X, CODEBOOK[None], 1))


def test_checkpoint_holds_only_the_weights(execute, tmp_path):
    path = str(tmp_path / "model.ckpt")
    ms.save_checkpoint(Model(), path)
    weights, restored = ms.load_checkpoint(path), Model(np.ones_like(CODEBOOK))
    assert list(weights) == ["codebook"]
    assert ms.load_param_into_net(restored, weights) == ([], [])
    assert_outputs(execute(calling(restored), X))


def test_lazily_initialised_tensor():
    x = ms.Tensor(shape=(2, 3), dtype=ms.float32, init=ms.common.initializer.Constant(2))
    assert_identical(call(cdist, x, np.zeros((1, 3), np.float32), p=1), np.full((2, 1), 6, np.float32))
