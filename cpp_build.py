"""Compiles the C++ incrementally, with Ninja, for setup.py and tests/native/run.py.

`python cpp_build.py` updates the library of an editable install.
"""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SOURCES = ("base/*.cc", "infer/*.cc", "kernels/*/*.cc")
FLAGS = ["-std=c++17", "-O2", "-pthread", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
# GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-Wno-uninitialized"]
# Narrowest first: of a template that several targets share, the linker keeps the first copy.
TARGETS = {"x86_64": {"baseline": [], "avx2": _AVX2, "avx512": _AVX512}, "aarch64": {"neon": ["-Wno-psabi"]}}
# Parsing these would take a third of the build, so each target precompiles them.
_PRECOMPILED = "algorithm", "array", "cmath", "functional", "memory", "numeric", "sstream", "vector"
_RULES = """
rule compile
  command = $compiler $flags -I. -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = $out
rule link
  command = $compiler -pthread $in $flags -o $out
  description = $out
"""


def build(
    output: str,
    compiler: Sequence[str],
    targets: Mapping[str, Sequence[str]],
    sources: Sequence[str] = SOURCES,
    flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
) -> Path:
    """Brings build/`output` up to date. A .simd.cc file is compiled for each target, and any other once."""
    folder = Path("build", output).parent
    paths = sorted(path.relative_to(ROOT) for pattern in sources for path in ROOT.glob(pattern))
    lines, objects = [f"builddir = {folder}", f"compiler = {_escaped(compiler)}", _RULES], []
    for target in "common", *targets:
        is_simd, header = target in targets, folder / target / "precompiled.h"
        own = _escaped([*FLAGS, *flags, *([*targets[target], f"-DCDIST_TARGET={target}"] if is_simd else [])])
        names = (*_PRECOMPILED, "kernels/simd/vector.h") if is_simd else _PRECOMPILED
        _write_if_changed(ROOT / header, "".join(f"#include <{name}>\n" for name in names))
        lines += [f"build {header}.gch: compile {header}", f"  flags = {own} -x c++-header"]
        for path in (path for path in paths if path.name.endswith(".simd.cc") == is_simd):
            objects.append(f"{folder / target / path}.o")
            lines += [
                f"build {objects[-1]}: compile {path} | {header}.gch",
                f"  flags = {own} -include {header}",
            ]
    lines += [f"build build/{output}: link {' '.join(objects)}", f"  flags = {_escaped(link_flags)}\n"]
    _write_if_changed(ROOT / folder / "build.ninja", "\n".join(lines))
    ninja = shutil.which("ninja", path=sysconfig.get_path("scripts")) or "ninja"
    jobs = len(os.sched_getaffinity(0))
    subprocess.run([ninja, "-f", folder / "build.ninja", f"-j{jobs}"], cwd=ROOT, check=True)
    return ROOT / "build" / output


def build_library(destination: Path) -> None:
    """Builds the release library, with the environment's CXX, CPPFLAGS, CXXFLAGS and LDFLAGS."""

    def given(*names: str) -> list[str]:
        return [word for name in names for word in shlex.split(os.environ.get(name, ""))]

    library = build(
        "release/libmindspore_cdist.so",
        [*(given("CXX") or ["c++"]), *given("CPPFLAGS", "CXXFLAGS")],
        TARGETS[platform.machine()],
        # MindSpore passes std::string in the old ABI.
        flags=["-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-D_GLIBCXX_USE_CXX11_ABI=0"],
        # MindSpore closes the library after each inference, which must not unmap the thread pool.
        link_flags=["-shared", "-Wl,-z,nodelete", *given("LDFLAGS")],
    )
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)  # A running process may have the old file mapped.
    shutil.copy(library, destination)


def _escaped(words: Sequence[str]) -> str:
    return shlex.join(words).replace("$", "$$")


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    build_library(ROOT / "src/mindspore_cdist/libmindspore_cdist.so")
