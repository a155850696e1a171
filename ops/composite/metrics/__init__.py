"""One module for each kind of metric in infer/metric.py, named as it is, whose `measure` gives a Measure."""

from __future__ import annotations

from importlib import import_module

from ...._infer.metric import Metric
from ..route import Route
from .measure import Measure


def measure_of(route: Route, metric: Metric) -> Measure:
    route.check(metric)
    measure: Measure = import_module(f"{__name__}.{metric.kind.name}").measure(route, metric.unrounded())
    return measure
