"""Maps the top-level folders into one package, and compiles the C++ into one library."""

from __future__ import annotations

import json
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

FOLDERS = ("ops", "infer", "bprop")
BUILD = json.loads(Path("kernels/runtime/targets.json").read_text())
# The first two undo Python's own flags. MindSpore passes std::string in the old ABI.
FLAGS = [*BUILD["flags"], "-g0", "-fno-wrapv", "-fvisibility=hidden", "-D_GLIBCXX_USE_CXX11_ABI=0"]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


class BuildLibrary(build_ext):
    """Compiles kernels/vector once for each instruction set, and everything else once."""

    def get_ext_filename(self, fullname: str) -> str:
        # No Python tag: the library does not use Python, and exported MindIR files hold its name.
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        vector_sources = files("kernels/*/*.simd.cc")
        units = [(source, "common", []) for source in ext.sources if source not in vector_sources]
        # Narrowest first: of a template that several targets share, the linker keeps the first copy.
        for target, flags in BUILD["targets"][platform.machine()].items():
            units += [(source, target, [*flags, f"-DCDIST_TARGET={target}"]) for source in vector_sources]

        def compile_unit(source: str, target: str, flags: list[str]) -> str:
            folder = os.path.join(self.build_temp, target)
            return self.compiler.compile([source], folder, include_dirs=["."], extra_postargs=FLAGS + flags)[
                0
            ]

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_unit, *zip(*units)))
        # MindSpore closes the library after each inference, which must not unmap the thread pool.
        link_flags = ["-pthread", "-Wl,-z,nodelete"]
        self.compiler.link_shared_object(
            objects, self.get_ext_fullpath(ext.name), extra_postargs=link_flags, target_lang="c++"
        )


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
    ext_modules=[
        Extension(
            "mindspore_cdist.libmindspore_cdist",
            sources=files("base/*.cc", "infer/*.cc", "kernels/**/*.cc"),
            depends=files("base/*.h", "infer/*.h", "kernels/**/*.h", "kernels/runtime/targets.json"),
        )
    ],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
)
