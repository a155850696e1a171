"""radius_graph on known crystals, against brute force, by finite differences, and on bad input."""

import itertools
from math import inf, nan

import mindspore as ms
import numpy as np
import pytest
from scipy.spatial import cKDTree

from mindspore_cdist import radius_graph
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.radius_graphs import BATCH, CELLS, atoms, check_edges, with_cell, without_cell
from tests.table.routes import Onnx, Route

pytestmark = pytest.mark.cpu

FCC = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
# A cell, the atoms in it, and the number of neighbours at each squared distance.
CRYSTALS = {
    "simple cubic": (np.eye(3), [[0, 0, 0]], {1: 6, 2: 12, 3: 8, 4: 6, 5: 24, 6: 24, 8: 12, 9: 30}),
    "the same, very skewed": (
        [[1, 0, 0], [700, 1, 0], [-30, 41, 1]],
        [[5, -9, 2]],
        {1: 6, 2: 12, 3: 8, 4: 6},
    ),
    "fcc": (FCC, [[0, 0, 0]], {2: 12, 4: 6, 6: 24, 8: 12, 10: 24, 12: 8, 14: 48, 16: 6}),
    "bcc, on the faces": (2 * np.eye(3), [[2, 0, 2], [1, 1, 1]], {3: 8, 4: 6, 8: 12, 11: 24, 12: 8, 16: 6}),
    "diamond": (2 * FCC, [[0, 0, 0], [1, 1, 1]], {3: 4, 8: 12, 11: 12, 16: 6}),
    "a square slab": ([[1, 0, 0], [0, 0, 0], [3, 0, 1]], [[0, 1e6, 0]], {1: 4, 2: 4, 4: 4, 5: 8, 8: 4, 9: 4}),
    "a chain": ([[2]], [[-7], [4]], {1: 2, 4: 2, 9: 2}),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", CRYSTALS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shells(name, dtype):
    """The last shell lies exactly on the radius."""
    cell, x, shells = CRYSTALS[name]
    cell, x = np.array(cell, dtype), np.array(x, dtype)
    edges, distances, shifts = call(with_cell, x, cell, radius=max(shells) ** 0.5)
    squares = ((x[edges[0]] + shifts @ cell - x[edges[1]]) ** 2).sum(1)
    assert_accurate(distances, np.sqrt(squares))
    for centre in range(len(x)):
        assert dict(zip(*np.unique(squares[edges[1] == centre], return_counts=True))) == shells


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(24))
def test_random_systems_against_brute_force(seed):
    """On a fine grid, so that sums are exact. The larger systems take the tree."""
    random, features = np.random.default_rng(seed), 1 + seed % 3
    sizes = [random.choice([0, 1, 2, 7, 30]) for _ in range(4)] + [200 * (seed % 4 == 0)]
    batch = np.repeat(np.arange(5), sizes)
    x = random.integers(-40, 40, (len(batch), features)) / 8
    cells = np.tril(random.integers(-8, 8, (5, features, features)) / 8, -1) + np.eye(
        features
    ) * random.integers(4, 9, (5, 1, 1))
    cells *= random.random((5, features, 1)) < 0.85
    dtype, most = random.choice([np.float16, np.float32, np.float64]), random.choice([None, 1, 5, 110])
    cell = None if seed % 5 == 0 else cells.astype(dtype)
    check_edges(
        Route(),
        x.astype(dtype),
        cell,
        batch,
        reach=6,
        radius=float(random.choice([0, 2, 5])),
        max_neighbours=most,
    )


@pytest.mark.kernel
@pytest.mark.parametrize("is_periodic", [False, True])
def test_a_large_cloud_against_scipy(is_periodic, mode):
    x = uniform(1, (20_000, 3), np.float64, 0.5, 0.5)
    pairs = cKDTree(x, boxsize=1 if is_periodic else None).query_pairs(0.05, output_type="ndarray")
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    x[::3] += is_periodic * np.array([2, 0, -1])
    got = call(with_cell, x, np.eye(3), radius=0.05) if is_periodic else call(without_cell, x, radius=0.05)
    assert_identical(got[0], pairs[np.lexsort(pairs.T)].T)


def test_every_edge_has_its_reverse_with_the_same_bits():
    """Although rounding decides which pairs of the last shell count."""
    cell = np.float32(4.05 * np.array([[6, 0, 0], [1, 6, 0], [0, 2, 6]]))
    x = np.float32(4.05 * np.array(list(itertools.product(range(-1, 5), range(6), range(3, 9)))) + 0.1)
    edges, distances, shifts = call(with_cell, x, cell, radius=4.05 * 2)
    ahead, back = (
        {(*pair, *shift, d) for pair, shift, d in zip(edges[::step].T, step * shifts, distances)}
        for step in (1, -1)
    )
    assert ahead == back and 26 * len(x) < len(ahead) < 32 * len(x)


def test_a_cap_makes_a_wide_radius_cheap():
    x = uniform(1, (50_000, 3))
    edges = call(without_cell, x, radius=100, max_neighbours=3)[0]
    assert_identical(edges[0].reshape(-1, 3), np.sort(cKDTree(x).query(x, 4)[1][:, 1:]))
    edges = call(without_cell, x[:5000], radius=100, max_neighbours=120)[0]
    assert_identical(edges[0].reshape(-1, 120), np.sort(cKDTree(x[:5000]).query(x[:5000], 121)[1][:, 1:]))
    assert call(with_cell, x[:1], np.eye(3), radius=1e9, max_neighbours=6)[1].tolist() == [1] * 6


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["liquid", "lattice", "droplet and vapour", "slab"])
def test_a_cap_makes_a_wide_radius_cheap_in_a_cell(kind, dtype):
    """Against the shortest edges of a search without a cap."""
    cell, x = np.array([[8, 0, 0], [2, 8, 0], [0, -1, 8]], dtype), uniform(1, (512, 3), dtype, 4)
    if kind == "lattice":
        x = np.array(list(itertools.product(range(8), repeat=3)), dtype)
    x[20:] *= 0.1 if kind == "droplet and vapour" else 1
    cell[2] *= kind != "slab"
    x[::5] += 3 * cell[0] - cell[1]
    edges, lengths, shifts = call(with_cell, x, cell, radius=6)
    order = np.lexsort((np.arange(len(lengths)), lengths, edges[1]))
    kept = np.sort(order[np.arange(len(order)) - np.searchsorted(edges[1], edges[1]) < 9])
    for options in {}, {"max_edges": len(kept)}:
        got = call(with_cell, x, cell, radius=1000, max_neighbours=9, **options)
        for part, want in zip(got, (edges[:, kept], lengths[kept], shifts[kept])):
            assert_identical(part, want)


def energy(x, cell):
    return (ms.ops.exp(-radius_graph(x, 2.0, cell=cell)[1])).sum()


CRYSTAL = uniform(1, (3, 2), np.float64), np.array([[1.7, 0.2], [0.6, 1.4]])


def test_forces_and_stress(route):
    def exact(x, cell):
        return np.exp(-np.linalg.norm(reference.radius_graph(x, 2, cell=cell, reach=5)[1], axis=1)).sum()

    for got, want in zip(call(ms.grad(energy, (0, 1)), *CRYSTAL), reference.by_differences(exact, CRYSTAL)):
        assert_close(got, want, atol=1e-7)


def test_training_on_forces(route):
    """With a Parameter in the energy, which is what a network learns."""
    rate = ms.Parameter(ms.Tensor(np.array(1.5)), "rate")

    def model(x, cell):
        return ms.ops.exp(-rate * radius_graph(x, 2.0, cell=cell)[1]).sum()

    def loss(x, cell):
        forces, stress = ms.grad(model, (0, 1))(x, cell)
        return forces.square().sum() + stress.square().sum()

    def at(x, cell, value):
        rate.set_data(ms.Tensor(value))
        return call(loss, x, cell)

    by_inputs, by_rate = ms.grad(loss, (0, 1), [rate])(*map(to_tensor, CRYSTAL))
    for got, want in zip(
        to_numpy((*by_inputs, *by_rate)), reference.by_differences(at, (*CRYSTAL, np.array(1.5)))
    ):
        assert_close(got, want, atol=1e-6)


def test_jvp():
    tangents = uniform(2, (3, 2), np.float64), uniform(3, (2, 2), np.float64)
    got = ms.jvp(energy, tuple(map(to_tensor, CRYSTAL)), tuple(map(to_tensor, tangents)))[1]
    want = sum((g * t).sum() for g, t in zip(call(ms.grad(energy, (0, 1)), *CRYSTAL), tangents))
    assert_close(to_numpy(got), np.array(want), atol=1e-9)


def test_in_dataset_workers():
    clouds = [(uniform(seed, (5 + seed, 3)),) for seed in range(4)]
    dataset = ms.dataset.GeneratorDataset(clouds, ["x"], shuffle=False)
    dataset = dataset.map(lambda x: radius_graph(ms.Tensor(x), 1.0)[0].asnumpy(), num_parallel_workers=2)
    for (edges,), (x,) in zip(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True), clouds):
        assert_identical(edges, reference.radius_graph(x, 1.0)[0])


def test_an_exported_file_serves_any_number_of_edges(tmp_path):
    ms.export(
        Call(with_cell, radius=2.0),
        *map(to_tensor, CRYSTAL),
        file_name=str(tmp_path / "graph"),
        file_format="MINDIR",
    )
    x, cell = CRYSTAL[0], CRYSTAL[1] * 0.8
    got = ms.nn.GraphCell(ms.load(str(tmp_path / "graph.mindir")))(to_tensor(x), to_tensor(cell))
    assert_identical(to_numpy(got[0]), reference.radius_graph(x, 2, cell=cell, reach=6)[0])


@pytest.mark.onnx
def test_vmap_and_onnx_refuse():
    with pytest.raises(RuntimeError, match="vmap is not available"):
        call(ms.vmap(Call(without_cell, radius=1).construct), uniform(1, (2, 5, 3)))
    with pytest.raises(Exception, match="Build the graph outside the network"):
        Onnx().call(without_cell, uniform(1, (5, 3)), radius=1)


X, EYE = uniform(1, (3, 3)), np.eye(3, dtype=np.float32)
BAD_VALUES = {
    "'batch' must be sorted": {"batch": np.array([0, 1, 0])},
    "'batch' must be in": {"batch": np.array([0, 0, 2]), "cell": np.stack([EYE] * 2)},
    "'cell' must be finite and not singular": {"cell": np.stack([X[0], X[1], X[0] + X[1]])},
    "'cell' must be finite": {"cell": EYE * np.float32(nan)},
    "'x' must be finite": {"x": np.float32([[0, inf, 0]])},
    "cells of the origin": {"x": np.float32([[0, 0, 0], [5e9, 0, 0]]), "cell": EYE},
    "'radius' must be in": {"radius": np.float32(-1)},
    "with a 'cell'": {"radius": np.float32(inf), "cell": EYE},
    "must fit in": {"cell": EYE, "radius": 1e4},
}


@pytest.mark.parametrize("text", BAD_VALUES)
def test_bad_values(text, route):
    arguments = {name: to_tensor(value) for name, value in {"x": X, "radius": 1, **BAD_VALUES[text]}.items()}
    with pytest.raises(ValueError, match=f"For 'RadiusGraph', .*{text}"):
        radius_graph(**arguments)
    assert radius_graph(to_tensor(X), inf)[0].shape == (2, 6)


def test_more_edges_than_memory_holds():
    with pytest.raises(ValueError, match="the edges must fit in this machine's"):
        radius_graph(to_tensor(uniform(1, (10**6, 1))), 5)
    with pytest.raises(ValueError, match="images and their edges must fit in this machine's"):
        radius_graph(to_tensor(uniform(1, (20000, 3))), 5, cell=to_tensor(EYE))


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("cap", [None, 1])
def test_images_beyond_the_largest_float(dtype, cap, route, mode):
    x, cell = np.array([[0.6e38], [2.7e38], [1.9e38]], dtype), np.float32([[3e38]])
    check_edges(Route(), x, cell, radius=1e38, max_neighbours=cap)


def with_derivatives(x, cell, batch, weights, tangents, **constants):
    """The edges; the gradient of its weighted lengths; and that of the gradient's product with tangents."""
    inputs = tuple(to_tensor(each) for each in (x, cell) if each is not None)
    batch, weights, positions = to_tensor(batch), to_tensor(weights), tuple(range(len(inputs)))

    def search(x, cell=None):
        return radius_graph(x, cell=cell, batch=batch, **constants)

    def gradient(*inputs):
        found = ms.grad(lambda *inputs: search(*inputs)[1] * weights, positions)(*inputs)
        return found if len(inputs) > 1 else (found,)

    def along(*inputs):
        return sum((each * to_tensor(tangent)).sum() for each, tangent in zip(gradient(*inputs), tangents))

    hvp = ms.grad(along, positions)(*inputs)
    return to_numpy(
        (search(*inputs)[: len(inputs) + 1], gradient(*inputs), hvp if len(inputs) > 1 else [hvp])
    )


def summed(by_vectors, edges, shifts):
    """The gradient by each edge's vector, as gradients of `atoms()` and `CELLS`."""
    dx, dcell = np.zeros(atoms().shape), np.zeros(CELLS.shape)
    np.add.at(dx, edges[0], by_vectors)
    np.add.at(dx, edges[1], -by_vectors)
    np.add.at(dcell, BATCH[edges[1]], shifts[:, :, None] * by_vectors[:, None])
    return dx, dcell


EXTREMES = [
    *((np.float32, exponent) for exponent in (-126, -70, 70, 125)),
    *((np.float64, exponent) for exponent in (-1022, -600, -370, 370, 600, 1021)),
]


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "exponent"), EXTREMES)
@pytest.mark.parametrize("cell", [None, CELLS], ids=["open", "periodic"])
@pytest.mark.parametrize("cap", [None, 4])
def test_any_scale(dtype, exponent, cell, cap):
    edges, vectors, shifts = reference.radius_graph(atoms(), 3, BATCH, cell, cap, reach=9)
    sizes, weights = np.linalg.norm(vectors, axis=1, keepdims=True), uniform(1, (len(vectors), 1), dtype)
    tx, tcell = uniform(2, atoms().shape, dtype), uniform(3, CELLS.shape, dtype)
    t = tx[edges[0]].astype(float) - tx[edges[1]] + (shifts[:, :, None] * tcell[BATCH[edges[1]]]).sum(1)
    inverses = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    u = vectors * inverses
    of_hvp = (t - u * (u * t).sum(1, keepdims=True)) * inverses

    scale, half = 2.0**exponent, 2.0 ** (exponent // 2)  # The tangents take half, so the results fit.
    x, cell = (
        None if each is None else (each.astype(float) * scale).astype(dtype) for each in (atoms(), cell)
    )
    found, gradients, hvps = with_derivatives(
        x,
        cell,
        BATCH,
        weights[:, 0],
        (tx * dtype(half), tcell * dtype(half)),
        radius=3 * scale,
        max_neighbours=cap,
    )
    assert_identical(found[0], edges)
    assert_accurate(found[1], sizes[:, 0] * scale)
    if cell is not None:
        assert_identical(found[2], shifts)
    for got, by_vectors, factor in (gradients, u, 1), (hvps, of_hvp, half / scale):
        for each, want in zip(got, summed(weights * by_vectors, edges, shifts)):
            assert_close(each, want * factor, atol=100 * np.finfo(dtype).eps * factor)


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "exponent"), EXTREMES)
@pytest.mark.parametrize("cap", [None, 4])
def test_one_systems_scale_changes_no_bit_of_another(dtype, exponent, cap):
    x, cell = uniform(1, (200, 3), dtype, 3), CELLS[0].astype(dtype)
    alone = call(with_cell, x, cell, radius=1.5, max_neighbours=cap)
    other = (np.diag([1, 0, 0]) * 2.0**exponent).astype(dtype)
    if exponent < 0 and cap is None:
        other[:] = 0  # It would have countless edges.
    both = np.concatenate([x, other[:2]]), np.stack([cell, other]), np.repeat([0, 1], [200, 2])
    edges, distances, shifts = call(with_cell, *both, radius=1.5, max_neighbours=cap)
    own = edges[1] < 200
    for got, want in zip((edges[:, own], distances[own], shifts[own]), alone):
        assert_identical(got, want)


def mixed_scales(tiny, huge):
    """Positions, a cell, the radius and the cap, and the lengths of the edges."""
    pair = [[0, 0], [0, tiny]]
    return {
        "a tiny pair in a huge cell": (pair, [[huge, 0], [0, huge]], 2 * tiny, None, [tiny] * 2),
        "the same, with images": (
            pair,
            [[huge, 0], [0, 0]],
            huge,
            None,
            [huge, huge, huge, tiny, huge, huge, tiny, huge, huge, huge],
        ),
        "a tiny pair across a face": ([[0, 0], [2, tiny]], [[2, 0], [0, 0]], 1, None, [tiny] * 2),
        "a needle": ([[0, 0], [0, huge / 2]], [[tiny, 0], [0, huge]], tiny, None, [tiny] * 4),
        "a capped needle": ([[0, 0]], [[tiny, 0], [0, huge]], huge, 2, [tiny] * 2),
        "a tiny chain far away": ([[0, huge], [0, -huge]], [[tiny, 0], [0, 0]], tiny, None, [tiny] * 4),
        "no row repeats": ([*pair, [huge, 0]], [[0, 0], [0, 0]], huge, 1, [tiny, tiny, huge]),
    }


@pytest.mark.kernel
@pytest.mark.parametrize("name", mixed_scales(1, 1))
@pytest.mark.parametrize(
    ("dtype", "tiny", "huge"),
    [(np.float32, 1e-38, 3e38), (np.float64, 1e-300, 1e300), (np.float64, 1e-290, 1.7e308)],
)
def test_tiny_and_huge_in_one_system(name, dtype, tiny, huge):
    x, cell, radius, cap, want = mixed_scales(float(dtype(tiny)), float(dtype(huge)))[name]
    got = call(with_cell, np.array(x, dtype), np.array(cell, dtype), radius=radius, max_neighbours=cap)
    assert_accurate(got[1], np.array(want))


def test_a_far_atom_widens_no_other_search():
    x, slab = uniform(1, (200, 3), scale=3), np.diag(np.float32([6, 6, 0]))
    x[0, 2] = 1e10
    check_edges(Route(), x, slab, radius=2, reach=4)
    _, lengths, _ = radius_graph(ms.Tensor([[1e9, 0.0, 0.0]]), 1.1, cell=to_tensor(EYE))
    assert_identical(to_numpy(lengths), np.ones(6, np.float32))
