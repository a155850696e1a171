"""One module for each kind of metric in infer/metric.py. It has the kind's name, and a builder `formulas`."""

from __future__ import annotations

from importlib import import_module

from ...._infer.metric import Metric
from ..formulas import Formulas
from ..route import Route


def formulas_of(route: Route, metric: Metric) -> Formulas:
    route.check(metric)
    formulas: Formulas = import_module(f"{__name__}.{metric.kind.name}").formulas(route, metric.unrounded())
    return formulas
