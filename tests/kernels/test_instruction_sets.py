"""The kernels on the instruction sets that this machine has but does not choose."""

import pytest

from mindspore_cdist._ops.cpu.library import instruction_set, instruction_sets
from tests.support import run_python

pytestmark = pytest.mark.cpu

# A process chooses its instruction set once, so each needs a process of its own.
KERNEL_TESTS = """
import sys, pytest
from mindspore_cdist._ops.cpu.library import instruction_set
assert instruction_set() == sys.argv[1]
selection = "-m", "kernel and not graph_mode and not portable"
sys.exit(pytest.main(["tests", "-q", "-p", "no:cacheprovider", *selection]))
"""


def test_the_chosen_set_is_one_that_the_machine_has():
    assert instruction_set() in instruction_sets()


@pytest.mark.subprocess
@pytest.mark.parametrize("name", [name for name in instruction_sets() if name != instruction_set()])
def test_kernels(name):
    assert " passed" in run_python("-c", KERNEL_TESTS, name, env={"MINDSPORE_CDIST_ISA": name})
