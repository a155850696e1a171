"""The only exceptions to the table: each is a difference that the manual lists for that route."""

from fnmatch import fnmatchcase

# The route raises a TypeError for these.
REFUSED = {
    "ascend": {
        "float64 distances": (
            "*dist*float64*",
            "searches/*float64",
            "soft_minima/*float64*",
            "cosines/*float64*",
            "dots/*float64",
            "balls/*float64",
            "samples/float64",
            "radius_graphs/*float64",
            "gathers/*float64",
        ),
        "these dtypes": (
            "elementwise/*uint[136]*",
            "elementwise/*complex128",
            "*/floor_divide-complex*",
            "gathers/*uint64",
        ),
    },
}

# It does not keep the promise that these check.
NOT_PROMISED = {
    "ascend": {
        "a compensated sum": ("*/cdist-long_rows_*", "dots/long_rows"),
        "squares and products outside float32's range": (
            *("*-squares_underflow_float32-*", "*-grad_squares_overflow-*", "hard_rows/huge_and_tiny"),
            "distances/not_finite-float32",
            "dots/overflow",
        ),
        "the floor of the exact quotient": (
            *("*-tenths_f64-*", "*-f32_large_quotient-*", "*-f64_python_scalar-*", "*-by_inf-*"),
            *("*-inf_dividend-*", "elementwise/floor_divide-*float*"),
        ),
        "an edge's digits in a wide cell": ("gathers/vectors-wide_cell",),
        "a float64 radius": ("searches/radius-unrounded",),
        "a temperature outside float32's normal range": ("soft_minima/coldest-*",),
    },
    "portable": {
        "denormal numbers": ("soft_minima/coldest-float64",),
        "an edge's digits in a wide cell": ("gathers/vectors-wide_cell-float64",),
    },
    "onnx": {
        "gradients": ("regressions/*_grad-*", "*/gradient*"),
        "bfloat16 and complex numbers": ("*bfloat16*", "*complex*"),
        "bitwise symmetry": ("*-self_distance-float32", "*-self_distance_f64-*"),
        "scaling and compensation of an inner product": ("dots/overflow", "dots/long_rows"),
        "a temperature outside float32's normal range": ("soft_minima/coldest-*",),
        "a loop": ("samples/*", "radius_graphs/*", "bad_values/radius_graph", "bad_values/start"),
        "an edge's digits in a wide cell": ("gathers/vectors-wide_cell*",),
        "writing in place": ("*-inplace-*",),
    },
    # Beyond those of any ONNX file.
    "openvino": {
        "integers past 2^24": (
            "*/floor_divide*int64",
            "*/floor_divide*int32",
            "*/diagflat*int64",
            "gathers/*int64",
        ),
        "an export whose result is empty": (
            "d*s/one_row",
            "d*s/no_rows",
            "gathers/no_rows",
            "gathers/no_features",
            "gathers/*no_edges",
            "gathers/no_places",
            "*/no_queries",
            "*/no_batch",
            "*/empty_sets",
        ),
    },
}

# Contexts that fail, by route and mode. Each is reported as an expected failure, and must go on failing.
_ANY_SIZE = {
    "MindSpore cannot differentiate a size that depends on the data twice, in a graph": (
        "gradient_penalty/control_of_any_size",
        "gradient_penalty/radius_graph",
    )
}
_CYCLE = "at a size that depends on the data, MindSpore's recomputation builds a cycle"
_CONTROL, _RADIUS_GRAPH = (
    f"twice_after_a_residual_recomputed/{name}" for name in ("control_of_any_size", "radius_graph")
)
_GATHER = {"PyNative mode cannot differentiate GatherD twice": ("gradient_penalty/control_of_any_size",)}
_LOOP = {"PyNative mode cannot differentiate a compiled loop twice": ("compiled_block/max_edges",)}
FAILING = {
    ("kernels", "graph"): {**_ANY_SIZE, _CYCLE: (_CONTROL, _RADIUS_GRAPH)},
    ("portable", "graph"): {**_ANY_SIZE, _CYCLE: (_CONTROL,)},
    ("ascend", "graph"): {
        **_ANY_SIZE,
        "the product's second derivative needs legacy operators that the mock lacks": (
            "gradient_penalty/cdist",
        ),
    },
    ("kernels", "pynative"): _GATHER,
    ("portable", "pynative"): {**_GATHER, **_LOOP},
    ("ascend", "pynative"): {
        **_GATHER,
        **_LOOP,
        "PyNative mode cannot differentiate the product's compiled branch twice": ("compiled_block/cdist",),
    },
}


def patterns(differences, route):
    return [pattern for group in differences.get(route, {}).values() for pattern in group]


def is_listed(name, differences, route):
    return any(fnmatchcase(name, pattern) for pattern in patterns(differences, route))


def reason_to_fail(name, route, mode):
    return next((reason for reason, names in FAILING.get((route, mode), {}).items() if name in names), None)
