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
            "graphs/*float64",
        ),
        "these dtypes": ("elementwise/*uint[136]*", "elementwise/*complex128", "*/floor_divide-complex*"),
    },
}

# It does not keep the promise that these check.
NOT_PROMISED = {
    "ascend": {
        "a compensated sum": ("*/cdist-long_rows_*", "dots/long_rows"),
        "scaling of |d|^p": (
            *("*-p100_overflow-*", "*-p16_overflow-*", "*-p30_underflow-*", "*-squares_underflow_float32-*"),
            *("*-grad_large_p-*", "*-grad_squares_overflow-*", "hard_rows/huge_and_tiny"),
            "distances/not_finite-float[13]*",
            "dots/overflow",
        ),
        "p=0 of NaN and inf": ("*inf_minus_inf_p0-*", "*-pdist_nan_p0-*"),
        "the floor of the exact quotient": (
            *("*-tenths_f64-*", "*-f32_large_quotient-*", "*-f64_python_scalar-*", "*-by_inf-*"),
            *("*-inf_dividend-*", "elementwise/floor_divide-*float*"),
        ),
        "a float64 radius": ("searches/radius-unrounded",),
        "a temperature outside float32's normal range": ("soft_minima/coldest-*", "soft_minima/hottest"),
    },
    "portable": {
        "denormal numbers": ("soft_minima/coldest-float64",),
    },
    "onnx": {
        "gradients": ("regressions/*_grad-*", "*/gradient*"),
        "bfloat16 and complex numbers": ("*bfloat16*", "*complex*"),
        "bitwise symmetry": ("*-self_distance-float32", "*-self_distance_f64-*"),
        "scaling and compensation of an inner product": ("dots/overflow", "dots/long_rows"),
        "a temperature outside float32's normal range": ("soft_minima/coldest-*", "soft_minima/hottest"),
        "a loop": ("samples/*", "graphs/*"),
        "writing in place": ("*-inplace-*",),
    },
    # Beyond those of any ONNX file.
    "openvino": {
        "integers past 2^24": ("*/floor_divide*int64", "*/floor_divide*int32", "*/diagflat*int64"),
        "an export whose result is empty": (
            "d*s/one_row",
            "d*s/no_rows",
            "*/no_queries",
            "*/no_batch",
            "*/empty_sets",
        ),
    },
}


def patterns(differences, route):
    return [pattern for group in differences.get(route, {}).values() for pattern in group]


def is_listed(name, differences, route):
    return any(fnmatchcase(name, pattern) for pattern in patterns(differences, route))
