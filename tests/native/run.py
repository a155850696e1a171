"""Builds the C++ driver in several ways, with warnings as errors, and runs it. Needs an x86-64 host.

Usage: python tests/native/run.py [sanitizers] [threads] [installed] [neon] [vnni]
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = json.loads((ROOT / "kernels/runtime/targets.json").read_text())
FLAGS = [*BUILD["flags"], "-Wall", "-Wextra", "-Werror", f"-I{ROOT}"]
X86 = BUILD["targets"]["x86_64"]
# Optimising the unrolled tiles together with a sanitizer's checks takes many minutes.
X86_UNOPTIMISED = {target: [*flags, "-O0"] for target, flags in X86.items()}
WITHOUT_OTHER_TARGETS = "-no-pie", "-Wl,--unresolved-symbols=ignore-all"
DISK_LAYOUT = """
OUTPUT_FORMAT(binary)
SECTIONS { . = 0x7c00; .all : { *(.text) *(.text.*) *(.rodata*) *(.data*) *(.bss*) } /DISCARD/ : { *(*) } }
"""
MACHINE = """
cpu: model=corei7_icelake_u, reset_on_triple_fault=0
ata0-master: type=disk, path=disk, cylinders=20, heads=16, spt=63
boot: disk
display_library: term
port_e9_hack: enabled=1
panic: action=fatal
speaker: enabled=0
sound: driver=dummy
"""


def sources(*patterns):
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def compile_objects(name, compiler, targets, common=("base/*.cc", "infer/*.cc", "kernels/*/*.cc")):
    folder = ROOT / "build/native" / name
    folder.mkdir(parents=True, exist_ok=True)
    units = [
        (path, "common", []) for path in sources(*common, "tests/native/*.cc") if ".simd" not in path.name
    ]
    for target, flags in targets.items():
        units += [
            (path, target, [*flags, f"-DCDIST_TARGET={target}"]) for path in sources("kernels/*/*.simd.cc")
        ]

    def compile_unit(path, target, flags):
        output = folder / f"{target}-{path.parent.name}-{path.stem}.o"
        subprocess.run([compiler[0], *FLAGS, *compiler[1:], *flags, "-c", path, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_unit, *zip(*units)))


def link(compiler, objects, *options):
    driver = objects[0].with_name("driver")
    subprocess.run([*compiler, "-pthread", *objects, *options, "-o", driver], check=True)
    return driver


def run(*command, seeds, target, **environment):
    subprocess.run([*command, str(seeds), target], env={**os.environ, **environment}, check=True)


def runnable_targets():
    features = Path("/proc/cpuinfo").read_text().split()
    return [target for target, flags in X86.items() if all(flag[2:] in features for flag in flags)]


def sanitizers():
    """AddressSanitizer and UndefinedBehaviorSanitizer, built by Clang, on each target that can run here."""
    targets = {target: X86_UNOPTIMISED[target] for target in runnable_targets()}
    compiler = ["clang++", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    driver = link(compiler, compile_objects("sanitizers", compiler, targets), *WITHOUT_OTHER_TARGETS)
    for target in targets:
        run(driver, seeds=60, target=target, MINDSPORE_CDIST_ISA=target)


def threads():
    """ThreadSanitizer. All targets share out their work alike, so only the baseline is built."""
    compiler = ["g++", "-O1", "-fsanitize=thread"]
    objects = compile_objects("threads", compiler, {"baseline": X86_UNOPTIMISED["baseline"]})
    driver = link(compiler, objects, *WITHOUT_OTHER_TARGETS)
    # ThreadSanitizer cannot cope with the address randomisation of recent kernels.
    run("setarch", "-R", driver, seeds=25, target="baseline", MINDSPORE_CDIST_ISA="baseline")


def installed():
    """The installed library itself, on each target here, and on an emulated processor without AVX."""
    library = Path(find_spec("mindspore_cdist").origin).with_name("libmindspore_cdist.so")
    compiler = ["g++", "-D_GLIBCXX_USE_CXX11_ABI=0"]
    driver = link(
        compiler, compile_objects("installed", compiler, {}, common=("kernels/runtime/pool.cc",)), library
    )
    for target in runnable_targets():
        run(driver, seeds=200, target=target, MINDSPORE_CDIST_ISA=target)
    run("qemu-x86_64", "-cpu", "qemu64", driver, seeds=20, target="baseline")


def neon():
    compiler = ["aarch64-linux-gnu-g++"]
    driver = link(compiler, compile_objects("neon", compiler, BUILD["targets"]["aarch64"]), "-static")
    for processor in "neoverse-n1", "cortex-a72":  # With sdot, and without.
        run("qemu-aarch64", "-cpu", processor, driver, seeds=40, target="neon")


def vnni():
    """The screen's tile in VNNI, which QEMU lacks, as a disk that Bochs boots."""
    folder = ROOT / "build/native/vnni"
    folder.mkdir(parents=True, exist_ok=True)
    units = (
        ROOT / "tests/native/bare/boot.S",
        *sources("tests/native/bare/*.cc", "kernels/**/integer_microkernel.simd.cc"),
    )
    bare = "-static", "-nostdlib", "-fno-stack-protector", "-fno-pie", "-no-pie"
    linking = "-lgcc", "-Wl,-T,disk.ld,--build-id=none,--unresolved-symbols=ignore-all", "-o", "disk"
    (folder / "disk.ld").write_text(DISK_LAYOUT)
    flags = *FLAGS, *X86["avx512"], "-DCDIST_TARGET=avx512"
    subprocess.run(["g++", *flags, *bare, *units, *linking], cwd=folder, check=True)
    os.truncate(folder / "disk", 20 * 16 * 63 * 512)
    (folder / "bochsrc").write_text(MACHINE)
    command = "bochs", "-q", "-unlock", "-f", "bochsrc"
    options = {"input": "continue\n", "capture_output": True, "text": True, "timeout": 120}
    said = subprocess.run(command, cwd=folder, env={**os.environ, "TERM": "vt100"}, **options)
    assert "scores are right with VNNI" in said.stdout, said.stdout + said.stderr
    print("scores are right with VNNI")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (sanitizers, threads, installed, neon, vnni)}
    for name in sys.argv[1:] or checks:
        print(f"== {name}", flush=True)
        checks[name]()
