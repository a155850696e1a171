"""The cosine and nearest's options, by differences and by the product."""

import mindspore as ms
import numpy as np
import pytest

from tests.hard_rows import take_the_product
from tests.options import (
    OPTIONS,
    check_cosine_gradients,
    check_cosines,
    check_option,
    check_padding,
    check_pdist_options,
)


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option(name):
    check_option(name)


@pytest.mark.parametrize("name", ["few pairs", "everything"])
def test_options_in_parts(name, monkeypatch, mode):
    take_the_product(monkeypatch)
    check_option(name, rows=40)


def test_dynamic_shapes(mode):
    check_option("everything", dynamic="shape")
    check_padding(2, dynamic="shape")


def test_an_empty_set(mode):
    check_padding(0)


def test_cosine(mode):
    check_cosines()
    check_cosine_gradients()


def test_cosine_by_the_product(monkeypatch):
    take_the_product(monkeypatch)
    check_cosines(40, 9)
    check_cosine_gradients(40, 9)


def test_pdist_options():
    check_pdist_options(np.float16, ms.float32, np.float32)


def test_no_legacy_operator_is_launched(log):
    check_option("everything")
    check_padding(2)
    check_cosine_gradients()
    assert [launch.name for launch in log.launches() if not launch.name.startswith("aclnn")] == []
