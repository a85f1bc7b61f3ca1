"""Checks on Linux that every source file compiles for macOS on arm64.

python tests/drivers/macos.py FOLDER [SOURCE...]

The compiler and macOS's headers are Zig's, and torch's headers are those of its macOS wheel. Both
come from PyPI into FOLDER. What calls the operating system is compiled to machine code. The rest
would take too long, so it goes only as far as the compiler's checks. Nothing is linked or run.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src"
ZIG = "ziglang==0.14.1"  # LLVM 19, as in Xcode 16
TARGET = "aarch64-macos.14.0"  # the oldest that torch's wheel runs on
PLATFORM = "macosx_14_0_arm64"
# These are the same on every system. The folders that hold them also hold Linux's own.
LIBRARIES = ["fmt", "glslang", "spirv-tools", "vulkan", "vk_video", "xxhash.h"]
OPTIONS = [
    "-std=gnu++20",
    "-fvisibility=hidden",
    *("-Wall", "-Wextra", "-Werror"),
    *("-Wno-missing-field-initializers", "-Wno-nullability-completeness"),
]


def fetch(requirement, folder, wanted, *options):
    """Unpack the part of a wheel whose paths start with `wanted`, unless that has been done."""
    target = folder / requirement.replace("==", "-")
    if not target.exists():
        draft = folder / "download"
        shutil.rmtree(draft, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run(
            [*pip, "--only-binary=:all:", *options, "-d", draft, requirement], check=True
        )
        (wheel,) = draft.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(
                draft, [name for name in archive.namelist() if name.startswith(wanted)]
            )
        wheel.unlink()
        draft.rename(target)
    return target


def cross_compiler(folder):
    """Zig's Clang and the target's headers. `zig c++` itself cannot precompile a header."""
    zig = fetch(ZIG, folder, ("ziglang/zig", "ziglang/lib/")) / "ziglang/zig"
    zig.chmod(0o755)
    cache = folder / "zig-cache"
    shutil.rmtree(cache, ignore_errors=True)
    empty = folder / "empty.cpp"
    empty.touch()
    variables = {
        "ZIG_VERBOSE_CC": "1",
        "ZIG_GLOBAL_CACHE_DIR": str(cache),
        "ZIG_LOCAL_CACHE_DIR": str(cache),
    }
    shown = subprocess.run(
        [zig, "c++", "-target", TARGET, "-c", empty, "-o", empty.with_suffix(".o")],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    command = [zig, "clang", "-nostdinc", "-nostdinc++"]
    words = iter(shlex.split(shown.stderr))
    for word in words:
        if word in ("-target", "-isystem"):
            command += [word, next(words)]
        elif word.startswith(("-D", "-mmacos")):
            command.append(word)
    return command


def library_headers(folder):
    headers = folder / "include"
    shutil.rmtree(headers, ignore_errors=True)
    headers.mkdir()
    for name in LIBRARIES:
        places = (Path(prefix, "include", name) for prefix in (sys.prefix, "/usr"))
        if found := next(filter(Path.exists, places), None):
            (headers / name).symlink_to(found)
    return ["-isystem", headers]


def torch_options(folder):
    release = version("torch").partition("+")[0]
    root = fetch(f"torch=={release}", folder, "torch/include/", "--platform", PLATFORM)
    python = Path(sysconfig.get_path("include"))
    # Debian's pyconfig.h only picks one of several by the processor and the system.
    real_config = Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "", python.name)
    headers = root / "torch/include"
    folders = [headers, headers / "torch/csrc/api/include", python]
    if python.is_relative_to("/usr") and (real_config / "pyconfig.h").exists():
        folders[-1] = shutil.copytree(python, folder / "python", dirs_exist_ok=True)
        shutil.copy(real_config / "pyconfig.h", folders[-1])
    searched = [word for each in folders for word in ("-isystem", each)]
    return ["-DAT_PER_OPERATOR_HEADERS", f'-DKEEL_TORCH="{release}"', *searched]


def complaints(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else done.stderr or f"{command[-1]}: the compiler died"


def precompiled(command, header, output):
    """The command, with that header read once and for all."""
    options = ["-fpch-instantiate-templates", "-o", output, "-x", "c++-header", header]
    if problem := complaints([*command, *options]):
        sys.exit(problem)
    return [*command, "-include-pch", output]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sources", type=Path, nargs="*", help="by default, all")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    sources = [path.resolve() for path in options.sources] or sorted(SOURCES.rglob("*.cpp"))

    compiler = [*cross_compiler(folder), *OPTIONS, "-I", SOURCES]
    libraries = library_headers(folder)
    core = precompiled([*compiler, *libraries], SOURCES / "support/pch.h", folder / "core.pch")
    aten = precompiled(
        [*compiler, *torch_options(folder), *libraries],
        SOURCES / "aten/common/pch.h",
        folder / "aten.pch",
    )

    def check(source):
        command = aten if source.is_relative_to(SOURCES / "aten") else core
        if source.is_relative_to(SOURCES / "support/os"):
            return complaints([*command, "-c", "-o", os.devnull, source])
        return complaints([*command, "-fsyntax-only", source])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(filter(None, pool.map(check, sources)))
    print(
        *failures,
        f"{len(sources) - len(failures)} of {len(sources)} files compile for macOS",
        sep="\n",
    )
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
