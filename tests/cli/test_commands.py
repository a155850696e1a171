"""The commands `run` and `check`."""

import json
import re
import subprocess
import sysconfig
from pathlib import Path

import mindspore as ms
import pytest

import mindspore_cdist
from mindspore_cdist._cli import main
from tests.cli.checks import run_checks, verdicts
from tests.support import run_python, users_environment

pytestmark = pytest.mark.cpu

OPERATORS = (
    "cdist",
    "pdist",
    "cosine",
    "nearest",
    "softmin",
    "dot",
    "in a graph",
    "ball_query",
    "farthest_points",
    "radius_graph",
    "gather",
    "diagflat",
    "floor_divide",
)

SCRIPT = """
import json, pickle, sys
import mindspore as ms
from mindspore.ops import cdist
from neighbour import POINTS

class Local:
    pass

if __name__ == "__main__":
    pickle.loads(pickle.dumps(Local()))
    # MindSpore's own cdist refuses mixed ranks and an int p.
    distances = cdist(ms.Tensor(POINTS), ms.Tensor([POINTS]), 1)
    print(json.dumps([sys.argv, distances.asnumpy().tolist()]))
    sys.exit(7)
"""


def command(*arguments, cwd):
    program = Path(sysconfig.get_path("scripts"), "mindspore-cdist")
    return subprocess.run(
        [program, *arguments], env=users_environment(), cwd=cwd, capture_output=True, text=True, timeout=900
    )


@pytest.mark.slow
def test_run_gives_a_script_its_arguments_its_folder_and_the_patch(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/script.py").write_text(SCRIPT)
    (tmp_path / "project/neighbour.py").write_text("POINTS = [[0.0, 0.0], [3.0, 4.0]]")
    argv = ["project/script.py", "--", "--help", "two words", "-x"]
    finished = command("run", *argv, cwd=tmp_path)
    assert finished.returncode == 7, finished.stderr
    assert json.loads(finished.stdout) == [argv, [[[0, 7], [7, 0]]]]


LIKE_PYTHON = """
import os, sys, traceback
print(sorted(os.environ.items()), sys.path, sys.flags, __file__, __spec__, "mindspore" in sys.modules)
print([frame.filename for frame in traceback.extract_stack()], getattr(sys, "customised", None))
os.environ["GLOG_v"] = "3"
import {first}
import mindspore as ms

@ms.jit(capture_mode="trace")
def distances(x):
    return ms.ops.cdist(x, x)

print(ms.get_level(), distances(ms.Tensor([[0.0], [2.0]])))
import mindspore_cdist
print(mindspore_cdist.is_patched())
"""


@pytest.mark.slow
@pytest.mark.parametrize("first", ["mindspore.nn", "mindspore_cdist"])
def test_run_differs_from_python_only_by_the_patch(first, tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(LIKE_PYTHON.format(first=first))
    if first == "mindspore_cdist":
        (tmp_path / "sitecustomize.py").write_text("import sys; sys.customised = True")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        patched = run_python("-m", "mindspore_cdist", "run", "script.py", cwd=tmp_path)
    else:
        patched = command("run", "script.py", cwd=tmp_path).stdout
    *plain, last = run_python("script.py", cwd=tmp_path).splitlines()
    assert (last, patched.splitlines()) == ("False", [*plain, "True"])


@pytest.mark.slow
def test_run_fails_with_the_traceback_of_a_script_that_raises(tmp_path):
    (tmp_path / "script.py").write_text("raise KeyError('from the script')")
    finished = command("run", "script.py", cwd=tmp_path)
    assert finished.returncode == 1
    assert "KeyError: 'from the script'" in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: command"),
        (["run"], "the script to run is missing"),
        (["run", "absent.py"], "cannot open 'absent.py'"),
        (["check", "--device", "TPU"], "invalid choice: 'TPU'"),
        (["bench", "cdist-p9"], "no row matches 'cdist-p9'"),
        (["bench", "--library", "jax"], "invalid choice: 'jax'"),
        (["bench", "--seconds", "nan"], "must be positive and finite"),
        (["bench", "--json", "absent/results.json"], "a folder that exists"),
        (["bench", "--chart", "chart.txt"], "must end in .png"),
    ],
)
def test_a_bad_command_line_is_refused_before_any_work(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.every_version
def test_check_passes_and_describes_the_machine(tmp_path):
    environment = {"MINDSPORE_CDIST_ISA": "baseline", "OMP_NUM_THREADS": "1"}
    output = run_python("-m", "mindspore_cdist", "check", "--device", "CPU", env=environment, cwd=tmp_path)
    for line in (f"mindspore +{ms.__version__}", "device +CPU", "instruction set +baseline", "threads +1"):
        assert re.search(f"^{line}$", output, re.MULTILINE), output
    assert list(verdicts(output).values()) == ["ok"] * (16 * 4 + 2 * 15 + 19)


def on_float32(name, spoil):
    """The operator `name`, with `spoil` applied to its float32 results."""
    operator = getattr(mindspore_cdist, name)

    def spoiled(x, *arguments, **settings):
        result = operator(x, *arguments, **settings)
        return spoil(result) if x.dtype == ms.float32 else result

    return spoiled


def refuse(_):
    raise RuntimeError("no kernel")


FAULTS = {
    "values": {
        "cdist": lambda y: y * 1.0001,
        "pdist": lambda y: y * float("nan"),
        "nearest": lambda found: (found[0], (found[1] + 1) % 71),
        "softmin": lambda y: y * 1.0001,
        "ball_query": lambda found: (*found[:2], found[2] + 1),
        "farthest_points": lambda picks: picks[::-1],
        "radius_graph": lambda found: (found[0][::-1], *found[1:]),
        "gather": lambda y: y + 1,
        "diagflat": lambda y: y.T,
        "floor_divide": lambda y: y + 1,
    },
    "gradients, shapes, dtypes and exceptions": {
        "cdist": lambda y: 2 * y - ms.ops.stop_gradient(y),
        "pdist": lambda y: y[None],
        "nearest": lambda found: (found[0].astype(ms.float64), found[1]),
        "softmin": lambda y: 2 * y - ms.ops.stop_gradient(y),
        "ball_query": lambda found: (2 * found[0] - ms.ops.stop_gradient(found[0]), *found[1:]),
        "farthest_points": refuse,
        "radius_graph": lambda found: (found[0], ms.ops.stop_gradient(found[1]), found[2]),
        "gather": ms.ops.stop_gradient,
        "diagflat": ms.ops.stop_gradient,
        "floor_divide": refuse,
    },
}


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.slow
def test_check_names_what_is_wrong_and_fails(kind, monkeypatch):
    for name, spoil in FAULTS[kind].items():
        monkeypatch.setattr(mindspore_cdist, name, on_float32(name, spoil))
    status, found, _ = run_checks(
        lambda check: check.name.partition(",")[0] in OPERATORS and check.dtype in ("float32", "float16")
    )
    assert status == 1
    failures = {check for check, verdict in found.items() if verdict != "ok"}
    assert {(name.partition(",")[0], dtype) for name, dtype in failures} == {
        (name, "float32") for name in OPERATORS
    }


@pytest.mark.slow
def test_check_says_what_a_missing_device_needs(tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # Hides CANN where it is installed.
    finished = command("check", "--device", "Ascend", cwd=tmp_path)
    assert finished.returncode == 2
    assert "cannot use the device Ascend here. It needs an NPU" in finished.stderr
    assert "Traceback" not in finished.stderr
