"""Runs the tests that compile composite graphs, a few in each process.

MindSpore never frees about 20 MB of each such graph, and the suite has over a thousand.
"""

import pytest

from tests.support import run_pytest

pytestmark = [pytest.mark.cpu, pytest.mark.slow]

COUNT = 16


@pytest.mark.parametrize("number", range(COUNT))
def test_batch(number):
    run_pytest("-m", "batched", f"--batch={number}/{COUNT}")
