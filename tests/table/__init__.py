"""The one table of cases. The CPU kernels, Ascend, portable() and ONNX all run it.

A case is a function of a `Route`, which checks what that route returns against an independent reference.
Wherever order, ties or a radius matter, the data is small whole numbers, whose sums are exact on every route.
"""

from tests.table import (
    balls,
    cosines,
    distances,
    dots,
    elementwise,
    graphs,
    hard_rows,
    regressions,
    samples,
    searches,
    soft_minima,
)

TABLE = {
    f"{module.__name__.rpartition('.')[2]}/{name}": case
    for module in (
        regressions,
        distances,
        hard_rows,
        searches,
        balls,
        samples,
        graphs,
        cosines,
        dots,
        soft_minima,
        elementwise,
    )
    for name, case in module.CASES.items()
}
