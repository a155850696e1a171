"""Maps the top-level folders into one package, and compiles the C++ into one library."""

from __future__ import annotations

import os
import runpy
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

FOLDERS = ("ops", "infer", "bprop")


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # No Python tag: the library does not use Python, and exported MindIR files hold its name.
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        # pip does not put this folder on the import path.
        runpy.run_path("cpp_build.py")["build_library"](Path(self.get_ext_fullpath(ext.name)))


class AnyPythonWheel(bdist_wheel):
    """The library does not use Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=[
        *find_packages("src", exclude=[f"mindspore_cdist._{folder}*" for folder in FOLDERS]),
        *(f"mindspore_cdist._{name}" for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])),
    ],
    package_dir={"": "src", **{f"mindspore_cdist._{folder}": folder for folder in FOLDERS}},
    package_data={"mindspore_cdist": ["py.typed"]},
    exclude_package_data={"": ["*.cc", "*.h"]},
    ext_modules=[Extension("mindspore_cdist.libmindspore_cdist", sources=[])],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
)
