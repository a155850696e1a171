"""The kernels on the instruction sets that this machine has but does not choose."""

import os

import pytest

from mindspore_cdist._ops.cpu.library import instruction_set, instruction_sets
from tests.support import run_pytest

pytestmark = pytest.mark.cpu


@pytest.mark.kernel
def test_the_chosen_set_is_the_one_asked_for_or_one_that_the_machine_has():
    assert instruction_set() in instruction_sets()
    assert instruction_set() == os.environ.get("MINDSPORE_CDIST_ISA", instruction_set())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in instruction_sets() if name != instruction_set()])
def test_kernels(name):
    """A process chooses its instruction set once, so each needs a process of its own."""
    selection = "kernel and not graph_mode and not portable"
    run_pytest(
        "tests/kernels",
        "tests/operators",
        "tests/table",
        "tests/transforms",
        "-m",
        selection,
        env={"MINDSPORE_CDIST_ISA": name},
    )
