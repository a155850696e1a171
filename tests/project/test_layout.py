"""The folders depend on each other in one direction, and the C++ in CONTRIBUTING.md compiles."""

import re
import subprocess
from importlib.metadata import version

import pytest

import mindspore_cdist
from mindspore_cdist._infer.metric import KINDS
from tests.support import ROOT

pytestmark = pytest.mark.cpu

GUIDE = (ROOT / "CONTRIBUTING.md").read_text()


def found_in(folder, files, pattern):
    texts = [path.read_text() for glob in files for path in (ROOT / folder).rglob(glob)]
    assert texts
    return {name for text in texts for name in re.findall(pattern, text, re.MULTILINE)}


@pytest.mark.parametrize("folder", ["base", "infer", "kernels"])
def test_cpp_includes_only_its_own_folder_and_base(folder):
    assert found_in(folder, ["*.h", "*.cc"], r'#include "(\w+)/') == {folder, "base"}


def test_a_folder_of_kernels_includes_only_those_above_it_in_the_guide():
    folders = list(dict.fromkeys(re.findall(r"\]\(kernels/(\w+)/README", GUIDE)))
    assert sorted(folders) == sorted(path.name for path in (ROOT / "kernels").iterdir())
    for place, name in enumerate(folders):
        assert found_in(f"kernels/{name}", ["*.h", "*.cc"], r'#include "kernels/(\w+)/') <= {
            *folders[: place + 1]
        }


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("infer", set()),
        ("bprop", set()),
        ("ops/framework", {"_infer"}),
        ("ops/dispatch", {"_infer", "framework"}),
        ("ops/cpu", {"_infer", "_bprop", "framework"}),
        ("ops/composite", {"_infer", "_bprop", "framework"}),
        ("ops/portable", {"_infer", "framework", "composite"}),
        ("ops/onnx", {"_infer", "framework", "composite", "portable"}),
        ("ops/ascend", {"_infer", "_bprop", "framework", "composite", "portable"}),
    ],
)
def test_python_imports_only_from_below(folder, allowed):
    own = {path.stem for path in (ROOT / folder).iterdir()}  # Which a folder inside it imports.
    assert found_in(folder, ["*.py"], r"^\s*from \.\.+ ?(\w+)") <= allowed | own


@pytest.mark.parametrize("name", [name for name in KINDS if name != "minkowski"])
def test_a_metric_is_named_only_by_its_own_files_and_the_tables_of_kinds(name):
    """Comments and docstrings may name it too, in running text."""
    asks = re.compile(rf'is_{name}|\bk{name.title()}\b|[(\[ ]"{name}"[),\]:]')
    sources = [
        path for folder in ("ops", "infer", "bprop", "kernels") for path in (ROOT / folder).rglob("*.*")
    ]
    askers = {
        path.stem for path in sources if path.suffix in (".py", ".h", ".cc") and asks.search(path.read_text())
    }
    assert askers == {name, "metric"}


@pytest.mark.slow
def test_the_norm_and_the_reduction_of_the_guide_compile():
    examples = re.findall(r"^```cpp\n(.*?)^```$", GUIDE, re.M | re.S)
    source = f"""
        #include "kernels/engine/reduce.h"
        namespace cdist {{
        {"".join(examples)}
        void Use(Rows rows) {{ FifthPower({{5, false}}).Measure<float>(rows, rows, {{}}, {{}}); }}
        }}"""
    target = mindspore_cdist._ops.cpu.library.instruction_sets()[0]
    command = "g++", "-std=c++17", "-fsyntax-only", f"-DCDIST_TARGET={target}", f"-I{ROOT}", "-xc++", "-"
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr


def test_version():
    assert mindspore_cdist.__version__ == version("mindspore-cdist")
