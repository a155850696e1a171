"""What each operator must return, from NumPy and exact arithmetic alone.

Distances and their gradients come back unrounded, in long double, which is wider than float64 in both
range and precision on x86-64 and aarch64 Linux. `rounded` takes them to a dtype.
"""

import itertools
import math
from fractions import Fraction

import numpy as np

from mindspore_cdist._cli import reference as formulas


# Infinities and NaNs are among the expected values.
def _quietly(function):
    return np.errstate(all="ignore")(function)


def widened(values):
    """The same values in long double. bfloat16 converts only by way of float64."""
    values = np.asarray(values)
    return values if values.dtype == np.longdouble else values.astype(np.float64).astype(np.longdouble)


@_quietly
def rounded(values, dtype):
    return np.asarray(values).astype(np.float64).astype(dtype)


def _in_long_double(function, count):
    """The package's own NumPy formula, which shares no code with any route, on `count` widened arrays."""
    return lambda *given, **named: function(*map(widened, given[:count]), *given[count:], **named)


cdist, cosine, dot = (_in_long_double(each, 2) for each in (formulas.cdist, formulas.cosine, formulas.dot))
cosine_grad, dot_grad = _in_long_double(formulas.cosine_grad, 3), _in_long_double(formulas.dot_grad, 3)
sum_to = formulas.sum_to


def cdist_grad(x1, x2, p=2.0, squared=False, weights=1):
    return formulas.cdist_grad(widened(x1), widened(x2), p, squared, widened(weights))


def cdist_grad_with_bounds(x1, x2, p=2.0, squared=False, weights=1):
    """The gradients of sum(weights * cdist(x1, x2)) by both inputs, and the sums of their terms' sizes."""
    terms = widened(weights)[..., None] * formulas.pair_derivatives(widened(x1), widened(x2), p, squared)
    return tuple(
        (sum_to(by_x1.sum(-2), x1.shape), sum_to(by_x2.sum(-3), x2.shape))
        for by_x1, by_x2 in ((terms, -terms), (np.abs(terms),) * 2)
    )


def matrix(x1, x2, p=2, squared=False, metric="minkowski"):
    return (
        cdist(x1, x2, p, squared) if metric == "minkowski" else {"cosine": cosine, "dot": dot}[metric](x1, x2)
    )


def pdist(x, p=2.0):
    first, second = np.triu_indices(x.shape[-2], 1)
    return formulas.distance(widened(x)[..., first, :], widened(x)[..., second, :], p)


def square_form(pairs, rows):
    """The symmetric matrix that holds a value for each pair i < j, and a zero diagonal."""
    pairs = widened(pairs)
    first, second = np.triu_indices(rows, 1)
    square = np.zeros((*pairs.shape[:-1], rows, rows), np.longdouble)
    square[..., first, second] = square[..., second, first] = pairs
    return square


def pdist_grad(x, p=2.0, weights=1):
    """The gradient of sum(weights * pdist(x)), in a tuple of one."""
    return cdist_grad(x, x, p, weights=square_form(weights, x.shape[-2]))[:1]


def smallest(distances, k, mask=None):
    """The k smallest of each row of a distance matrix, with their columns, by a stable sort.

    NaN comes after every number. Columns that `mask` leaves out come after NaN, as inf and -1.
    """
    left_out = np.broadcast_to(False if mask is None else ~np.atleast_1d(mask)[..., None, :], distances.shape)
    columns = np.lexsort((distances, left_out))[..., :k]
    empty = np.take_along_axis(left_out, columns, -1)
    values = np.take_along_axis(distances, columns, -1)
    return np.where(empty, math.inf, values).astype(distances.dtype), np.where(empty, -1, columns)


def nearest(x1, x2, k=1, p=2.0, x2_mask=None, squared=False):
    return smallest(cdist(x1, x2, p, squared), k, x2_mask)


def admitted(shape, x2_mask=None, mask=None, exclude_self=False):
    """Which of the pairs [..., P, R] count."""
    counts = np.ones(shape, bool) if mask is None else np.broadcast_to(mask, shape)
    counts = counts if x2_mask is None else counts & np.atleast_1d(x2_mask)[..., None, :]
    return counts & ~np.eye(*shape[-2:], dtype=bool) if exclude_self else counts


@_quietly
def best(distances, k, radius=None, largest=False, **masks):
    """As `smallest`, with each of the options of nearest."""
    left_out = ~admitted(distances.shape, **masks)
    if radius is not None:
        left_out = left_out | ~(widened(distances) <= widened(np.asarray(radius))[..., None])
    more = [(0, 0)] * (distances.ndim - 1) + [(0, k)]
    distances, left_out = np.pad(distances, more), np.pad(left_out, more, constant_values=True)
    columns = np.lexsort((-distances if largest else distances, left_out))[..., :k]
    empty = np.take_along_axis(left_out, columns, -1)
    values = np.where(empty, -math.inf if largest else math.inf, np.take_along_axis(distances, columns, -1))
    return values.astype(distances.dtype), np.where(empty, -1, columns)


@_quietly
def ball(distances, radius, k, pad_with_first=False, **masks):
    """The first k columns within the radius: their distances, their indices, and a count of all."""
    inside = admitted(distances.shape, **masks) & (
        widened(distances) <= widened(np.asarray(radius))[..., None]
    )
    values = np.full((*distances.shape[:-1], k), math.inf, distances.dtype)
    indices = np.full(values.shape, -1)
    for query in np.ndindex(values.shape[:-1]):
        found = np.flatnonzero(inside[query])[:k]
        found = np.append(found, found[:1].repeat(k - len(found))) if pad_with_first else found
        values[query][: len(found)], indices[query][: len(found)] = distances[query][found], found
    return values, indices, inside.sum(-1)


@_quietly
def farthest(distances_from, x, k, start=0, mask=True):
    """Of one set of rows, given a function from a row's index to its distances."""
    is_left, is_finite = np.broadcast_to(mask, len(x)).copy(), np.isfinite(widened(x)).all(-1)
    least, picks = np.where(is_finite, math.inf, -1), []
    while len(picks) < k and is_left.any():
        if picks:
            picks.append(np.where(is_left, least, -2).argmax())
        else:
            picks.append(start if is_left[start] else is_left.argmax())
        is_left[picks[-1]] = False
        if is_finite[picks[-1]]:
            least = np.where(is_finite, np.minimum(least, distances_from(picks[-1])), -1)
    return np.array(picks + [-1] * (k - len(picks)))


def radius_graph(x, radius, batch=None, cell=None, max_neighbours=None, reach=3):
    """By trying every shift within `reach` cells. Returns the edges, their vectors and their shifts."""
    x, (count, features) = widened(x).astype(np.float64), x.shape
    batch = np.zeros(count, int) if batch is None else batch
    cells = np.zeros((features,) * 2) if cell is None else widened(cell).astype(np.float64)
    found = []
    for centre in range(count):
        own = cells[batch[centre]] if cells.ndim == 3 else cells
        shifts = np.array(
            list(itertools.product(*[range(-reach, reach + 1) if row.any() else [0] for row in own])), int
        )
        vectors = (x - x[centre])[:, None] + shifts @ own
        lengths = np.linalg.norm(vectors, axis=-1)
        is_edge = (lengths <= radius) & (batch == batch[centre])[:, None]
        is_edge[centre] &= shifts.any(1)
        assert not is_edge[:, (np.abs(shifts) == reach).any(1)].any()
        places = np.argwhere(is_edge)
        places = places[np.sort(np.argsort(lengths[is_edge], kind="stable")[:max_neighbours])]
        found += [((atom, centre), vectors[atom, image], shifts[image]) for atom, image in places]
    edges, vectors, shifts = (
        np.array([each[i] for each in found]).reshape(len(found), size)
        for i, size in enumerate((2, features, features))
    )
    return edges.T.astype(np.int64), vectors, shifts.astype(np.int32)


def _with_batch(indices, batch_dims):
    """NumPy's index of each place's row."""
    return (*np.indices(indices.shape, sparse=True)[:batch_dims], indices)


def gather(x, indices, batch_dims=0):
    """Index -1 reads a last row of zeros."""
    zeros = np.zeros((*x.shape[:batch_dims], 1, *x.shape[batch_dims + 1 :]), x.dtype)
    return np.asarray(np.concatenate([x, zeros], batch_dims)[_with_batch(indices, batch_dims)])


@_quietly
def segment_sum(values, indices, count, batch_dims=0):
    sums = np.zeros((*indices.shape[:batch_dims], count + 1, *values.shape[indices.ndim :]), np.longdouble)
    np.add.at(sums, _with_batch(indices, batch_dims), widened(values))
    return np.delete(sums, count, batch_dims)


def edge_vectors(x, edges, cell=None, shifts=None, batch=None):
    vectors = gather(widened(x), edges[0]) - gather(widened(x), edges[1])
    if cell is not None:
        cells = widened(cell if cell.ndim == 2 else cell[gather(batch, edges[1])])
        vectors += (shifts[:, :, None] * cells).sum(-2)
    return np.where((edges >= 0).all(0)[:, None], vectors, np.arange(x.shape[1]) == 0)


def scattered(values, indices, columns):
    """The matrix that holds the neighbours' values in their columns, and 0 elsewhere."""
    return (widened(values)[..., None] * (indices[..., None] == np.arange(columns))).sum(-2)


def nearest_grad(x1, x2, indices, p=2.0, squared=False, weights=1):
    """The gradients of sum(weights * distances) by both inputs, given the neighbours that were chosen."""
    return cdist_grad(x1, x2, p, squared, scattered(weights, indices, x2.shape[-2]))


def softmin(distances, temperature, bias=0, **masks):
    """Of a matrix of distances. It also returns each pair's share of its row's sum."""
    return formulas.softmin(
        widened(distances), temperature, widened(bias), admitted(distances.shape, **masks)
    )


def diagflat(x, offset=0):
    matrix = np.zeros((x.size + abs(offset),) * 2, x.dtype)
    places = np.arange(x.size)
    matrix[places + max(-offset, 0), places + max(offset, 0)] = x.reshape(-1)
    return matrix


def floor_of_float_quotient(a, b):
    """The floor of the exact quotient of two Python floats, rounded to a Python float."""
    sign = math.copysign(1, a) * math.copysign(1, b)
    if math.isnan(a) or math.isnan(b) or a == b == 0:
        return math.nan
    if b == 0:
        return sign * math.inf
    if math.isinf(a):
        return math.nan
    if math.isinf(b):
        return -1.0 if a != 0 and sign < 0 else sign * 0.0
    floor = Fraction(a) // Fraction(b)
    if floor == 0:
        return sign * 0.0
    return float(floor) if abs(floor) < 2**1024 else sign * math.inf


def _floor_of_complex_quotient(a, b):
    a_real, a_imag, b_real, b_imag = map(Fraction, (a.real, a.imag, b.real, b.imag))
    return (a_real * b_real + a_imag * b_imag) // (b_real**2 + b_imag**2)


def floor_divide(a, b, dtype=None):
    """The floor of the exact quotient, rounded (floats) or wrapped (integers) to `dtype`.

    `dtype` defaults to NumPy's promotion. Integer, bool and complex divisors must not be zero.
    """
    dtype = np.dtype(dtype or np.result_type(a.dtype, b.dtype))
    a, b = np.broadcast_arrays(a, b)
    pairs = zip(a.flat, b.flat)
    if dtype.kind == "b":
        floors = a & b
    elif dtype.kind == "c":
        floors = [_floor_of_complex_quotient(complex(u), complex(v)) for u, v in pairs]
    elif dtype.kind in "iu":
        lowest, span = int(np.iinfo(dtype).min), 2 ** (8 * dtype.itemsize)
        floors = [(int(u) // int(v) - lowest) % span + lowest for u, v in pairs]
    else:
        floors = rounded([floor_of_float_quotient(float(u), float(v)) for u, v in pairs], dtype)
    return np.array(floors, dtype).reshape(a.shape)


def by_differences(function, inputs, size=1e-6):
    """The gradient of a scalar function by each input, from central differences."""

    def along(place, index):
        step = np.zeros_like(inputs[place])
        step[index] = size
        ahead, behind = (
            function(*[x + sign * step if i == place else x for i, x in enumerate(inputs)])
            for sign in (1, -1)
        )
        return (ahead - behind) / (2 * size)

    return [
        np.reshape([along(place, index) for index in np.ndindex(x.shape)], x.shape)
        for place, x in enumerate(inputs)
    ]
