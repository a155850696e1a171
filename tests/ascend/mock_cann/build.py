"""Builds the mock's install trees, and describes the environment in which MindSpore finds one."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# 8.5 has no cdist, 9.1 adds its backward on the 950, and 9.2 changes its spelling of p=inf on A2 and A3.
VERSIONS = ("8.5.0", "9.0.0", "9.1.0", "9.2.0")

_LAGGING = {"9.1.0": "9.0.0", "9.2.0": "9.1.0"}  # As the source of ops-math records them.

_SOURCES = Path(__file__).parent / "csrc"
_COMPILE = ("g++", "-std=c++17", "-fPIC", "-Wall", "-Wextra", "-Werror", "-D_GLIBCXX_USE_CXX11_ABI=0")
_RUNTIME_SOURCES = ("aclop", "dtype", "graph_engine", "log", "operator", "runtime", "tensor")
_CDIST_SOURCES = ("cdist", "cdist_backward")

# The plugin links to or opens these. They stay empty, because libascendcl.so defines every symbol.
_EMPTY_LIBRARIES = (
    "acl_op_compiler",
    "acl_tdt_channel",
    "ascend_hal",
    "c_sec",
    "ge_runner",
    "graph",
    "hccl",
    "msprofiler",
    "nnopbase",
    "platform",
    "runtime",
)

# ops.Custom reads an operator's argument types from its header, and holds reg_info to their number.
# As in CANN, aclnnInplaceFloorDivide has no header of its own name.
_HEADERS = {
    "cdist": ("Cdist", "const aclTensor* x1, const aclTensor* x2, float p, int64_t compute_mode"),
    "cdist_backward": (
        "CdistBackward",
        "const aclTensor* grad, const aclTensor* x1, const aclTensor* x2, const aclTensor* cdist, float p",
    ),
    "pdist": ("Pdist", "const aclTensor* self, float p"),
    "diag_flat": ("DiagFlat", "const aclTensor* self, int64_t diagonal"),
    "floor_divide": ("FloorDivide", "const aclTensor* self, const aclTensor* other"),
}


def build(directory: str | Path, *flags: str) -> None:
    """Builds one install tree for each of ``VERSIONS`` under ``directory``."""
    directory = Path(directory).resolve()
    objects = directory / "objects"
    objects.mkdir(parents=True, exist_ok=True)
    stubs = objects / "stubs.cc"
    stubs.write_text(
        "".join(f'extern "C" [[gnu::weak]] long {name}() {{ return 0; }}\n' for name in _imported_symbols())
    )
    compiled = _compile([*sorted(_SOURCES.glob("*.cc")), stubs], objects, flags)

    runtime = objects / "libascendcl.so"
    _link(
        runtime, *(compiled.pop(name) for name in (*_RUNTIME_SOURCES, "stubs")), f"-Wl,-soname,{runtime.name}"
    )
    _link(objects / "empty.so", runtime)
    for version in VERSIONS:
        home = _home(directory, version)
        absent = _CDIST_SOURCES if version.startswith("8.") else ()
        _write_text_files(home, version, absent)
        libraries = home / "lib64"
        libraries.mkdir(exist_ok=True)
        shutil.copy(runtime, libraries)
        for name in _EMPTY_LIBRARIES:
            shutil.copy(objects / "empty.so", libraries / f"lib{name}.so")
        _link(
            libraries / "libopapi.so", *(compiled[name] for name in compiled if name not in absent), runtime
        )


def environment(
    directory: str | Path, *, chip: str = "Ascend910B1", version: str = "9.0.0", log: str | Path | None = None
) -> dict[str, str]:
    """Variables for a child's environment, so that its device "Ascend" is the mock in ``directory``.

    ``chip`` is a name that ``aclrtGetSocName`` returns: Ascend910B1 (A2), Ascend910_9391 (A3),
    Ascend950PR_9599, Ascend910A or Ascend310P3, for example. ``log`` names the file that `Log` reads.
    """
    if version not in VERSIONS:
        raise ValueError(f"The mock has CANN {', '.join(VERSIONS)}, but got {version!r}.")
    home = _home(Path(directory).resolve(), version)
    return {
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
        "LD_LIBRARY_PATH": _prepend(home / "lib64", "LD_LIBRARY_PATH"),
        "MS_ALLOC_CONF": "enable_vmm:False",  # The mock has no virtual memory manager.
        "MOCK_CANN_CHIP": chip,
        "MOCK_CANN_VERSION": version,
        "MOCK_CANN_LOG": str(Path(log).resolve()) if log else "",
    }


def _home(directory: Path, version: str) -> Path:
    # MindSpore finds the install by cutting a library's path after "cann", hence the folder's name.
    return directory / version / "cann"


def _prepend(path: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, (str(path), os.environ.get(variable))))


def _run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def _compile(sources: list[Path], objects: Path, flags: tuple[str, ...]) -> dict[str, Path]:
    # Parsing the standard headers once, not once a file, saves much of the build time.
    prelude = objects / "prelude.h"
    prelude.write_text(f'#include "{_SOURCES / "operator.h"}"\n')
    _run(*_COMPILE, *flags, "-x", "c++-header", prelude, "-o", f"{prelude}.gch")

    def compile_one(source: Path) -> tuple[str, Path]:
        output = objects / f"{source.stem}.o"
        _run(*_COMPILE, *flags, "-include", prelude, "-c", source, "-o", output)
        return source.stem, output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(pool.map(compile_one, sources))


def _link(library: Path, *inputs: str | Path) -> None:
    _run("g++", "-shared", "-Wl,--no-as-needed", *inputs, "-o", library)


def _imported_symbols() -> list[str]:
    """What the plugin imports from CANN or looks up in it. Those that runtime.cc leaves out just succeed."""
    spec = importlib.util.find_spec("mindspore")  # Importing it would load the plugins.
    if spec is None or spec.origin is None:
        raise RuntimeError("The mock CANN is built against MindSpore, which is not installed.")
    mindspore = Path(spec.origin).parent
    plugin = mindspore / "lib/plugin"
    libraries = [
        plugin / "libmindspore_ascend.so.2",
        plugin / "libmindspore_ops_ascend.so",
        plugin / "ascend/libd_collective.so",
        plugin / "ascend/libmindspore_ascend_res_manager.so",
        *plugin.glob("ascend/*/shmem/shmem/lib/libshmem.so"),
    ]
    names = set(re.findall(r" U ((?:_ZNK?2ge|acl|rt[A-Z]|hal[A-Z])\w+)", _run("nm", "-Du", *libraries)))
    for header in mindspore.glob("include/mindspore/ccsrc/plugin/ascend/res_manager/symbol_interface/*.h"):
        names.update(re.findall(r"ORIGIN_METHOD\w*\((acl\w+)", header.read_text(encoding="utf-8")))
    return sorted(names)


def _write_text_files(home: Path, version: str, absent: tuple[str, ...]) -> None:
    files = {
        "compiler/version.info": f"Version={version}\n",  # The one that MindSpore reads.
        "share/info/ops_math/version.info": f"Version={_LAGGING.get(version, version)}\n",
        "include/acl/acl_base.h": "#include <cstdint>\n",
    }
    for stem, (name, inputs) in _HEADERS.items():
        if stem not in absent:
            files[f"include/aclnnop/aclnn_{stem}.h"] = (
                f"aclnnStatus aclnn{name}GetWorkspaceSize({inputs}, aclTensor* out, "
                "uint64_t* workspaceSize, aclOpExecutor** executor);\n"
            )
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "opp/vendors").mkdir(parents=True, exist_ok=True)
