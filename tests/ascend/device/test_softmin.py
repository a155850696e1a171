from importlib import import_module

import numpy as np
import pytest

from tests.hard_rows import take_the_product
from tests.soft_minima import (
    SETTINGS,
    check_empty_sets,
    check_setting,
    check_temperatures,
    check_what_is_not_finite,
)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting(name):
    check_setting(name)


def test_float16():
    check_setting("everything", dtype=np.float16)


def test_parts_over_the_product(monkeypatch, mode, log):
    take_the_product(monkeypatch)
    monkeypatch.setattr(import_module("mindspore_cdist._ops.portable.softmin"), "PART_PAIRS", 1000)
    check_setting("everything", rows=30, features=9)
    # A graph adds the parts' gradients by AddN.
    assert {launch.name for launch in log.launches() if not launch.name.startswith("aclnn")} <= {"AddN"}


def test_dynamic_shapes(mode):
    check_setting("everything", dynamic="shape")


def test_extremes():
    check_temperatures()
    check_empty_sets()
    check_what_is_not_finite()
