"""Builds the C++ driver in several ways, with warnings as errors, and runs it. Needs x86-64 and ninja.

Usage: python tests/native/run.py [sanitizers] [threads] [installed] [neon] [vnni]
       python tests/native/run.py cores [PART OF A CALL'S NAME]
"""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from cpp_build import FLAGS, ROOT, SOURCES, TARGETS, build

WARNINGS = "-Wall", "-Wextra", "-Werror"
X86 = TARGETS["x86_64"]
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


WITH_SIMULATED_POOL = [
    *(str(path.relative_to(ROOT)) for each in SOURCES for path in ROOT.glob(each) if path.name != "pool.cc"),
    "tests/native/simulation/pool.cc",
]


def build_driver(name, compiler, targets, link_flags, sources=SOURCES, flags=(), program="driver"):
    sources = *sources, "tests/native/simulation/cores.cc" if program == "cores" else "tests/native/*.cc"
    return build(f"native/{name}/{program}", compiler, targets, sources, [*WARNINGS, *flags], link_flags)


def run(*command, seeds, target, **environment):
    subprocess.run([*command, str(seeds), target], env={**os.environ, **environment}, check=True)


def runnable_targets():
    features = Path("/proc/cpuinfo").read_text().split()
    return [
        name for name, flags in X86.items() if all(flag[2:] in features for flag in flags if "-m" in flag)
    ]


def sanitizers():
    """AddressSanitizer and UndefinedBehaviorSanitizer, built by Clang, on each target that can run here."""
    targets = {target: X86_UNOPTIMISED[target] for target in runnable_targets()}
    compiler = ["clang++", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    driver = build_driver("sanitizers", compiler, targets, WITHOUT_OTHER_TARGETS, flags=["-O1"])
    for target in targets:
        run(driver, seeds=60, target=target, MINDSPORE_CDIST_ISA=target)
    # The simulated pool reaches the code for many threads.
    build_with = partial(
        build_driver, "sanitizers", compiler, targets, WITHOUT_OTHER_TARGETS, WITH_SIMULATED_POOL
    )
    run(build_with(["-O1"], "on_32_threads"), seeds=30, target=target, MINDSPORE_CDIST_ISA=target)
    subprocess.run([build_with(["-O1"], "cores"), "--check"], check=True)


def threads():
    """ThreadSanitizer. All targets share out their work alike, so only the baseline is built."""
    compiler, targets = ["g++", "-fsanitize=thread"], {"baseline": X86_UNOPTIMISED["baseline"]}
    driver = build_driver("threads", compiler, targets, WITHOUT_OTHER_TARGETS, flags=["-O1"])
    # ThreadSanitizer cannot cope with the address randomisation of recent kernels.
    run("setarch", "-R", driver, seeds=25, target="baseline", MINDSPORE_CDIST_ISA="baseline")


def installed():
    """The installed library itself, on each target here, and on an emulated processor without AVX."""
    library = Path(find_spec("mindspore_cdist").origin).with_name("libmindspore_cdist.so")
    compiler = ["g++", "-D_GLIBCXX_USE_CXX11_ABI=0"]
    driver = build_driver("installed", compiler, {}, [str(library)], ["kernels/runtime/pool.cc"])
    for target in runnable_targets():
        run(driver, seeds=200, target=target, MINDSPORE_CDIST_ISA=target)
    run("qemu-x86_64", "-cpu", "qemu64", driver, seeds=20, target="baseline")


def neon():
    driver = build_driver("neon", ["aarch64-linux-gnu-g++"], TARGETS["aarch64"], ["-static"])
    for processor in "neoverse-n1", "cortex-a72":  # With sdot, and without.
        run("qemu-aarch64", "-cpu", processor, driver, seeds=40, target="neon")


def vnni():
    """The integer microkernel in VNNI, which QEMU lacks, as a disk that Bochs boots."""
    folder = ROOT / "build/native/vnni"
    folder.mkdir(parents=True, exist_ok=True)
    kernel = ROOT / "kernels/nearest/integer_microkernel.simd.cc"
    units = ROOT / "tests/native/bare/boot.S", ROOT / "tests/native/bare/scores.cc", kernel
    bare = "-static", "-nostdlib", "-fno-stack-protector", "-fno-pie", "-no-pie"
    linking = "-lgcc", "-Wl,-T,disk.ld,--build-id=none,--unresolved-symbols=ignore-all", "-o", "disk"
    (folder / "disk.ld").write_text(DISK_LAYOUT)
    flags = *FLAGS, *WARNINGS, f"-I{ROOT}", *X86["avx512"], "-DCDIST_TARGET=avx512"
    subprocess.run(["g++", *flags, *bare, *units, *linking], cwd=folder, check=True)
    os.truncate(folder / "disk", 20 * 16 * 63 * 512)
    (folder / "bochsrc").write_text(MACHINE)
    command = "bochs", "-q", "-unlock", "-f", "bochsrc"
    options = {"input": "continue\n", "capture_output": True, "text": True, "timeout": 120}
    said = subprocess.run(command, cwd=folder, env={**os.environ, "TERM": "vt100"}, **options)
    assert "scores are right with VNNI" in said.stdout, said.stdout + said.stderr
    print("scores are right with VNNI")


def cores(*name):
    """Not a test: the speed-ups on simulated threads, with the widest instruction set here."""
    target = runnable_targets()[-1]
    program = build_driver(
        "cores", ["g++"], {target: X86[target]}, WITHOUT_OTHER_TARGETS, WITH_SIMULATED_POOL, program="cores"
    )
    subprocess.run([program, *name], check=True)


if __name__ == "__main__" and sys.argv[1:2] == ["cores"]:
    cores(*sys.argv[2:])
elif __name__ == "__main__":
    checks = {check.__name__: check for check in (sanitizers, threads, installed, neon, vnni)}
    for name in sys.argv[1:] or checks:
        print(f"== {name}", flush=True)
        checks[name]()
