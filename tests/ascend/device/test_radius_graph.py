"""What radius_graph launches, moves and reads."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint

from mindspore_cdist import portable, radius_graph
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.routes import Route

CUBE, SKEWED = 10 * np.eye(3, dtype=np.float32), np.float32([[10, 0, 0], [4, 10, 0], [-3, 2, 10]])


def search(x, cell, radius, batch=None, **constants):
    return radius_graph(x, radius, cell=cell, batch=batch, **constants)


def crystal(count, cell):
    return uniform(count, (count, 3), np.float32, 0.5, 0.5) @ cell


def batch_of(crystals):
    """(x, cells, batch) for pairs of positions and a cell."""
    positions, cells = zip(*crystals)
    return np.concatenate(positions), np.stack(cells), np.repeat(range(len(cells)), list(map(len, positions)))


def cost(log, function, x, cell, radius, batch=None):
    """The launches, bytes moved and host reads of a call whose edges are right."""
    tensors = [to_tensor(each) for each in (x, cell, np.float32(radius), batch) if each is not None]
    for _ in range(2):  # A graph's first run also reads its constants.
        ms.runtime.synchronize()
        log.clear()
        edges, lengths, shifts = function(*tensors)
        ms.runtime.synchronize()
    launches, reads = log.launches(), len(log.copies_to_host())
    assert all(each.name.startswith("aclnn") and each.ai_cpu_elements == 0 for each in launches)
    reach = 2 + int(radius / np.linalg.norm(cell, axis=-1).min())
    want = reference.radius_graph(x, radius, batch, cell, reach=reach, **function.settings)
    assert_identical(to_numpy(edges), want[0])
    assert_accurate(to_numpy(lengths), np.linalg.norm(want[1], axis=1))
    assert_identical(to_numpy(shifts), want[2])
    return np.array([len(launches), sum(each.moved_bytes for each in launches), reads])


def test_cost_in_a_cell_over_twice_the_radius_wide(log):
    function = Call(search)
    for cell, radius in (CUBE, 4.995), (SKEWED, 3.75):
        launches, moved, reads = cost(log, function, crystal(120, cell), cell, radius)
        assert launches <= 150 and moved <= 80 * 4 * 120**2 and reads <= 8


def test_cost_of_a_batch_in_such_cells(log, mode):
    """One graph serves a single system and several, whose cells are barely wide enough."""
    function = Call(search)
    for counts, radius in ([120, 0, 0], 4.995), ([60, 20, 40], 4.995):
        x, cells, batch = batch_of([(crystal(count, CUBE), CUBE) for count in counts])
        launches, moved, reads = cost(log, function, x, cells, radius, batch)
        assert launches <= 150 and moved <= 80 * 4 * 120**2 and reads <= 8


UNEQUAL = {
    "a one-atom cell": [(32, CUBE * 1.1), (1, CUBE * 0.15), (31, CUBE * 1.1)],
    "one large system": [(2, CUBE * 1.1)] * 4 + [(70, CUBE * 1.1)] + [(2, CUBE * 1.1)] * 4,
}


@pytest.mark.parametrize("name", UNEQUAL)
@pytest.mark.parametrize("cap", [None, 12])
def test_an_unequal_batch_costs_little_more_than_its_systems(name, cap, log):
    function = Call(search, max_neighbours=cap)
    crystals = {count: (crystal(count, cell), cell) for count, cell in UNEQUAL[name]}
    alone = {count: cost(log, function, *each, 5) for count, each in crystals.items()}
    x, cells, batch = batch_of([crystals[count] for count, _ in UNEQUAL[name]])
    assert (
        cost(log, function, x, cells, 5, batch) <= 3 * sum(alone[count] for count, _ in UNEQUAL[name])
    ).all()


X, CELL = uniform(1, (3, 2)), np.float32([[1.7, 0.2], [0.6, 1.4]])


def total(x, cell, batch=None):
    return mint.sum(radius_graph(x, 2.0, cell=cell, batch=batch)[1])


def gradients(*inputs):
    return ms.grad(total, (0, 1))(*inputs)


def exact_gradients():
    def exact(x, cell):
        return np.linalg.norm(reference.radius_graph(x, 2, cell=cell, reach=5)[1], axis=1).sum()

    return reference.by_differences(exact, (X.astype(float), CELL.astype(float)))


def test_forces_and_stress_launch_no_legacy_operator(log, mode):
    """In a graph, for dynamic shapes."""
    route = Route("shape" if mode == "graph" else None)
    for got, want in zip(route.call(gradients, X, CELL[None], np.zeros(3, int)), exact_gradients()):
        assert_close(got.reshape(want.shape), want, atol=1e-4)
    assert {each.name for each in log.launches() if not each.name.startswith("aclnn")} == set()


def test_jvp():
    """MindSpore compiles it in either mode."""
    tangents = uniform(2, X.shape), uniform(3, CELL.shape)
    got = ms.jvp(total, (to_tensor(X), to_tensor(CELL)), tuple(map(to_tensor, tangents)))[1]
    assert_close(
        to_numpy(got), np.array(sum((g * t).sum() for g, t in zip(exact_gradients(), tangents))), atol=1e-4
    )


def test_portable_launches_no_float64(log):
    with portable():
        for got, want in zip(call(gradients, X, CELL), exact_gradients()):
            assert_close(got, want, atol=1e-4)
    assert "float64" not in {tensor.dtype for each in log.launches() for tensor in each.tensors}
