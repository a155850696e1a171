"""The folders depend on each other in one direction, and the C++ in the manual compiles."""

import re
import subprocess
from importlib.metadata import version

import pytest

import mindspore_cdist
from tests.support import ROOT

pytestmark = pytest.mark.cpu


def found_in(folder, files, pattern):
    texts = [path.read_text() for glob in files for path in (ROOT / folder).rglob(glob)]
    assert texts
    return {name for text in texts for name in re.findall(pattern, text, re.MULTILINE)}


@pytest.mark.parametrize("folder", ["base", "infer", "kernels"])
def test_cpp_includes_only_its_own_folder_and_base(folder):
    assert found_in(folder, ["*.h", "*.cc"], r'#include "(\w+)/') == {folder, "base"}


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("infer", set()),
        ("bprop", set()),
        ("ops/framework", {"_infer"}),
        ("ops/dispatch", {"_infer", "framework"}),
        ("ops/cpu", {"_infer", "_bprop", "framework"}),
        ("ops/product", {"_infer", "_bprop", "framework"}),
        ("ops/portable", {"_infer", "framework", "product"}),
        ("ops/onnx", {"_infer", "framework", "portable"}),
        ("ops/ascend", {"_infer", "_bprop", "framework", "portable", "product"}),
    ],
)
def test_python_imports_only_from_below(folder, allowed):
    assert found_in(folder, ["*.py"], r"^\s*from \.\.+ ?(\w+)") <= allowed


@pytest.mark.subprocess
def test_the_norm_and_the_reduction_of_the_manual_compile():
    examples = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / "docs/design.md").read_text(), re.M | re.S)
    source = f"""
        #include "kernels/vector/gradient.h"
        #include "kernels/vector/reduce.h"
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
