"""What is measured, and on which data."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from .row import Row

_SQUARE, _SMALLER = (2048, 2048, 128), (512, 1024, 128)
_ALL = ("mindspore", "torch", "scipy", "faiss")
_TORCH = ("torch",)
_FRAMEWORKS = ("mindspore", "torch")
_ARRAYS = (*_FRAMEWORKS, "numpy")
_PLAIN = ("plain",)
_SEARCHERS = ("faiss", "sgemm")
_DOT_PEERS = (*_SEARCHERS, *_PLAIN)
_EUCLIDEAN = Row("cdist-p2", "p=2", "cdist", _SQUARE, (*_ALL, "sgemm"))


def _variation(name: str, title: str, **changes: Any) -> Row:
    return replace(_EUCLIDEAN, name=name, title=title, peers=_TORCH, baseline=_EUCLIDEAN.name, **changes)


def _search(name: str, title: str, shape: tuple[int, ...], k: int, **rest: Any) -> Row:
    peers = rest.pop("peers", ("kdtree",) if shape[-1] == 3 else _SEARCHERS)
    return Row(f"nearest-{name}", f"k={k}, {title}", "nearest", shape, peers, k=k, **rest)


def _softmin(name: str, title: str, shape: tuple[int, ...], temperature: float, **rest: Any) -> Row:
    """A softmin of squared distances."""
    has_backward = name.endswith("backward")
    operation = "softmin_backward" if has_backward else "softmin"
    peers = rest.pop("peers", ("torch", "pykeops") + ("forward",) * has_backward)
    return Row(f"softmin-{name}", title, operation, shape, peers, temperature=temperature, **rest)


def _sample(
    name: str, title: str, shape: tuple[int, ...], k: int, peers: tuple[str, ...], **rest: Any
) -> Row:
    return Row(f"sample-{name}", f"{k:,} samples, {title}", "farthest_points", shape, peers, k=k, **rest)


def _graph(name: str, title: str, atoms: int, data: str, peers: tuple[str, ...], **rest: Any) -> Row:
    """A ball of this radius holds 40 atoms."""
    operation = "radius_graph_backward" if name == "backward" else "radius_graph"
    return Row(f"graph-{name}", title, operation, (atoms, 3), peers, data=data, radius=2.12, **rest)


def _in_clouds(name: str, shape: tuple[int, ...], k: int) -> Row:
    return _search(name, "surfaces", shape, k, data="surface", peers=("pykdtree",))


def _with_ties(name: str, title: str, metric: str, tied: float | None = None) -> Row:
    baseline = None if tied is None else f"nearest-80k-{metric}"
    return _search(
        name, title, (80_000, 80_000, 3), 10, peers=(), metric=metric, tied=tied, baseline=baseline
    )


def rows_on_features(file: Path, rows: int, features: int) -> list[Row]:
    name, queries = file.stem, min(rows, 4096)
    own, held_out = ({"file": str(file), "data": data} for data in ("own", "held out"))
    searches = [
        _search(f"{name}-own", name, (queries, rows, features), 10, **own),
        _search(
            f"{name}-held-out",
            f"{name}, held out",
            (queries // 4, rows - queries // 4, features),
            10,
            **held_out,
        ),
    ]
    return [
        *searches,
        *(
            replace(row, name=f"{row.name}-dot", title=f"{row.title}, dot", metric="dot", peers=_DOT_PEERS)
            for row in searches
        ),
        Row(
            f"cdist-{name}-own",
            f"p=2, {name}",
            "cdist",
            (queries, queries, features),
            ("torch", "sgemm"),
            file=str(file),
            data="own",
        ),
        Row(
            f"backward-{name}-own",
            f"p=2, {name}, with backward",
            "cdist_backward",
            (min(rows, 2048),) * 2 + (features,),
            _TORCH,
            file=str(file),
            data="own",
        ),
        _sample(name, name, (rows, features), min(rows, 500), ("torch",), file=str(file)),
    ]


_CLOUDS, _WIDE = (100_000, 100_000, 3), (512, 50_000, 64)

GROUPS = {
    "nearest, on photographs": (
        _search(
            "patches", "8 x 8 patches", (4096, 20_000, 192), 10, data="patches", peers=("torch", *_SEARCHERS)
        ),
        _search("colours", "pixels' colours", _CLOUDS, 16, data="colours"),
    ),
    "nearest": (
        _search("k10", "random", (4096, 50_000, 64), 10, peers=("torch", *_SEARCHERS)),
        _search("offset", "offset of 1000", (4096, 50_000, 64), 10, data="offset", baseline="nearest-k10"),
        _search("long", "long rows", (1024, 20_000, 384), 10),
        _search("codebook", "a codebook", (8192, 1024, 256), 1),
        _search("small-codebook", "a codebook", (16_384, 512, 64), 1),
        *(
            _search(f"few-{count}", f"{count} queries", (count, 100_000, 384), 10)
            for count in (5, 24, 48, 95)
        ),
        _search("query", "one query", (1, 100_000, 384), 10, peers=("faiss",)),
        _search("query-one-thread", "and one thread", (1, 100_000, 384), 10, peers=("faiss",), threads=1),
        _search("k1000", "random", _WIDE, 1000, peers=_TORCH),
        _search(
            "farthest-first",
            "farthest first",
            _WIDE,
            1000,
            peers=_TORCH,
            data="farthest first",
            query_scale=0.01,
        ),
        _search("shell", "all equally far", (1024, 20_000, 64), 10, data="surface", query_scale=1e-7),
    ),
    "nearest, in 3-D": (
        _search("3d", "a volume", (16_000, 16_000, 3), 1, data="volume"),
        _search("3d-k16", "a volume", (16_000, 16_000, 3), 16, data="volume"),
        _search("cloud", "a volume", _CLOUDS, 1, data="volume"),
        _search("surface", "a sorted surface", _CLOUDS, 16, data="sorted surface"),
        _search("million", "a volume", (1_000_000, 1_000_000, 3), 1, data="volume"),
        Row("nearest-backward", "k=1, with backward", "nearest_backward", _CLOUDS, ()),
    ),
    "point clouds": (
        _in_clouds("clouds-k20", (32, 1024, 1024, 3), 20),
        _in_clouds("clouds-k1", (32, 2048, 2048, 3), 1),
        _in_clouds("clouds-k3", (16, 4096, 1024, 3), 3),
        _search("8d", "random", (20_000, 50_000, 8), 10, peers=("pykdtree",)),
        _with_ties("80k-minkowski", "random", "minkowski"),
        _with_ties("80k-far", "a quarter at 1e9", "minkowski", 1e9),
        _with_ties("80k-cosine", "cosine", "cosine"),
        _with_ties("80k-zeros", "a quarter zero", "cosine", 0),
        Row(
            "ball",
            "ball_query, k=32",
            "ball_query",
            (16, 1024, 4096, 3),
            ("bounded",),
            k=32,
            data="surface",
            radius=0.2,
        ),
        _sample("clouds", "surfaces", (32, 1024, 3), 512, ("fpsample",), data="surface"),
        _sample("cloud", "a surface", (200_000, 3), 20_000, ("fpsample",), data="surface"),
        _sample("million", "a surface", (1_000_000, 3), 1000, ("fpsample",), data="surface"),
    ),
    "radius_graph": (
        _graph("cloud", "a cloud", 50_000, "volume", ("kdtree", "vesin")),
        _graph("crystal", "a skewed cell", 50_000, "crystal", ("vesin",)),
        _graph("padded", "the same, with max_edges", 50_000, "crystal", ("vesin",), is_padded=True),
        _graph("backward", "a skewed cell, with backward", 12_500, "crystal", ("forward",)),
        _graph("large", "a cloud", 500_000, "volume", ()),
        _graph("molecules", "molecules of 10 to 30", 1024, "molecules", ()),
        _graph("small", "a cloud with as many edges", 12_000, "volume", ()),
    ),
    "gather and segment_sum": tuple(
        Row(
            f"{name}-{features}",
            f"{name} with backward",
            f"{name}_backward",
            (500_000, 20_000, features),
            _TORCH,
        )
        for name in ("gather", "segment_sum")
        for features in (3, 64)
    ),
    "nearest, with options": (
        _search("self", "exclude_self", (16_000, 16_000, 64), 10, exclude_self=True, peers=_PLAIN),
        _search("self-3d", "exclude_self", _CLOUDS, 16, data="volume", exclude_self=True, peers=_PLAIN),
        _search("padded", "padding masks", (4096, 50_000, 64), 10, mask="padding", peers=_PLAIN),
        _search("cosine", "cosine", (4096, 50_000, 64), 10, metric="cosine", peers=_PLAIN),
        _search("cosine-query", "cosine, one query", (1, 100_000, 384), 10, metric="cosine", peers=_PLAIN),
        _search("dot", "dot", (4096, 50_000, 64), 10, metric="dot", peers=_DOT_PEERS),
        _search(
            "dot-long-row",
            "dot, one long row",
            (4096, 50_000, 64),
            10,
            metric="dot",
            data="one long row",
            peers=_DOT_PEERS,
        ),
        _search("dot-query", "dot, one query", (1, 100_000, 384), 10, metric="dot", peers=("faiss", *_PLAIN)),
        _search("mask", "a mask of pairs", (4096, 50_000, 64), 10, mask="pairs", peers=_PLAIN),
        _search(
            "mask-3d", "a mask of pairs", (16_000, 16_000, 3), 16, data="volume", mask="pairs", peers=_PLAIN
        ),
        _search("radius", "within a radius", _CLOUDS, 32, data="volume", radius=0.036),
    ),
    "softmin": (
        _softmin("colours", "pixels' colours", (4096, 4096, 3), 0.01, data="colours"),
        _softmin("patches", "8 x 8 patches", (4096, 4096, 192), 1, data="patches"),
        _softmin("3d", "3-D points", (4096, 4096, 3), 1),
        _softmin("3d-backward", "with backward", (4096, 4096, 3), 1),
        _softmin("64", "random", (4096, 4096, 64), 10),
        _softmin("64-backward", "with backward", (4096, 4096, 64), 10),
        _softmin("cloud-backward", "with backward", _CLOUDS, 1, peers=(), data="surface"),
        _softmin("cloud", "a surface", _CLOUDS, 1, peers=(), data="surface"),
        *(
            _softmin(
                f"{name}{suffix}",
                f"{title}{words}",
                _CLOUDS,
                4e-4,
                peers=(),
                data="surface",
                has_potentials=name == "sinkhorn",
                baseline=f"softmin-cloud{suffix}",
            )
            for name, title in (("cold", "cold"), ("sinkhorn", "Sinkhorn"))
            for suffix, words in (("", ""), ("-backward", ", with backward"))
        ),
        _softmin("first-backward", "a first derivative", (8192, 8192, 3), 1, peers=()),
        Row(
            "softmin-twice",
            "a second derivative",
            "softmin_second_derivative",
            (8192, 8192, 3),
            (),
            baseline="softmin-first-backward",
        ),
    ),
    "cdist": (
        _EUCLIDEAN,
        Row("cdist-long", "p=2, long rows", "cdist", (1024, 1024, 768), (*_ALL, "sgemm")),
        Row("cdist-640", "p=2, 640 features", "cdist", (2048, 2048, 640), ("torch", "sgemm")),
        *(
            Row(
                f"cdist-{name}",
                f"p=2, patches of {name}.jpg",
                "cdist",
                (2048, 2048, 192),
                ("torch", "sgemm"),
                data=name,
            )
            for name in ("china", "flower")
        ),
        Row("cdist-3d", "p=2, 3-D points", "cdist", (4096, 4096, 3), _ALL),
        Row("cdist-p1", "p=1", "cdist", _SQUARE, _ALL, p=1.0),
        Row("cdist-pinf", "p=inf", "cdist", _SQUARE, _ALL, p=math.inf),
        Row("cdist-p1.5", "p=1.5", "cdist", _SMALLER, _TORCH, p=1.5),
        Row("cdist-p1.7", "p=1.7", "cdist", _SMALLER, _TORCH, p=1.7),
        Row("cdist-p3", "p=3", "cdist", _SMALLER, _TORCH, p=3.0),
        Row("cdist-query", "one query", "cdist", (1, 100_000, 128), _ALL),
        Row("cdist-batches", "small batches", "cdist", (4096, 16, 16, 8), _FRAMEWORKS),
        Row("cdist-paired-3d", "paired points", "cdist", (200_000, 1, 1, 3), _FRAMEWORKS),
        Row("cdist-paired", "paired rows", "cdist", (40_000, 1, 1, 96), _FRAMEWORKS),
        Row("cdist-2x2", "batches of 2 x 2", "cdist", (100_000, 2, 2, 3), _FRAMEWORKS),
        Row("cdist-tiny", "a tiny call", "cdist", (5, 4, 3), _FRAMEWORKS),
        Row("cdist-tiny-queued", "tiny calls, queued", "cdist", (5, 4, 3), _FRAMEWORKS, burst=200),
        Row(
            "cdist-tiny-loop",
            "among tiny operators",
            "cdist_among_others",
            (5, 4, 3),
            ("mindspore", "blocking"),
            burst=50,
        ),
    ),
    "cdist, p=2, under other conditions": (
        _variation("cdist-bfloat16", "bfloat16", dtype="bfloat16"),
        _variation("cdist-float16", "float16", dtype="float16"),
        _variation("cdist-equal", "all rows equal", data="equal"),
        _variation("cdist-offset", "offset of 1000", data="offset"),
        _variation("cdist-clusters", "9 shuffled clusters", data="clusters"),
        _variation("cdist-denormal", "denormal values", data="denormal"),
        _variation("cdist-one-thread", "one thread", threads=1),
    ),
    "cdist, forward and backward": (
        Row("backward-small", "p=2", "cdist_backward", (512, 512, 128), _FRAMEWORKS),
        Row("backward-p2", "p=2", "cdist_backward", _SQUARE, _TORCH),
        Row(
            "backward-patches",
            "p=2, 8 x 8 patches",
            "cdist_backward",
            (2048, 2048, 192),
            _TORCH,
            data="patches",
        ),
        Row("backward-paired-3d", "paired points", "cdist_backward", (200_000, 1, 1, 3), _TORCH),
        Row("backward-paired", "paired rows", "cdist_backward", (50_000, 1, 1, 128), _TORCH),
        Row("backward-2x2", "batches of 2 x 2", "cdist_backward", (100_000, 2, 2, 3), _TORCH),
        Row("backward-step", "a small training step", "step_backward", (64, 64, 32), ("mindspore",)),
        Row("backward-p1", "p=1", "cdist_backward", _SQUARE, _TORCH, p=1.0),
        Row("backward-p1.5", "p=1.5", "cdist_backward", _SMALLER, _TORCH, p=1.5),
        Row("backward-p1.7", "p=1.7", "cdist_backward", _SMALLER, _TORCH, p=1.7),
        Row("backward-pinf", "p=inf", "cdist_backward", _SQUARE, _TORCH, p=math.inf),
        Row(
            "backward-padded",
            "0.5% of rows inf",
            "cdist_backward",
            _SQUARE,
            (),
            data="padded",
            baseline="backward-p2",
        ),
        Row(
            "backward-twice",
            "second derivative",
            "cdist_second_derivative",
            _SQUARE,
            _TORCH,
            baseline="backward-p2",
        ),
    ),
    "other operators": (
        Row("pdist", "pdist", "pdist", (2048, 128), (*_FRAMEWORKS, "scipy")),
        Row("floor_divide-float32", "floor_divide, float32", "floor_divide", (2048, 2048), _ARRAYS),
        Row(
            "floor_divide-int32", "floor_divide, int32", "floor_divide", (2048, 2048), _ARRAYS, dtype="int32"
        ),
        Row("diagflat", "diagflat", "diagflat", (2048,), _ARRAYS),
    ),
}

ROWS = {row.name: row for group in GROUPS.values() for row in group}

# The rows that a chart keeps if a run has measured them all, with titles that need no heading.
HEADLINES = {
    "cdist-p2": "cdist, p=2",
    "cdist-p1": "cdist, p=1",
    "cdist-china": "cdist, image patches",
    "backward-small": "cdist with backward",
    "nearest-patches": "nearest, image patches",
    "nearest-clouds-k20": "nearest, 3-D clouds",
    "ball": "ball_query",
    "sample-clouds": "farthest_points",
    "graph-cloud": "radius_graph",
    "graph-crystal": "radius_graph, periodic",
    "segment_sum-64": "segment_sum, backward",
    "softmin-colours": "softmin",
}
