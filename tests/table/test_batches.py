"""Runs the tests that compile most, a few in each process.

MindSpore keeps about 20 MB of every large graph, and after hundreds it compiles three times slower.
"""

import pytest

from tests.support import run_python

pytestmark = [pytest.mark.cpu, pytest.mark.subprocess]

FILES, COUNT = ("tests/test_table.py", "tests/test_contexts.py"), 20


@pytest.mark.parametrize("number", range(COUNT))
def test_batch(number):
    options = "-q", "-p", "no:cacheprovider", "--tb=short", "--show-capture=no"
    assert " passed" in run_python(
        "-m", "pytest", *FILES, *options, "-m", "batched", f"--batch={number}/{COUNT}"
    )
