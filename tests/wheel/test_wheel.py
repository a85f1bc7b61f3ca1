"""Tries what `make dist` wrote. Only `make test-dist` collects this file."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
RELEASE = ".".join(torch.__version__.split(".")[:2])


def built(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def run(*command, cwd=ROOT, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


with zipfile.ZipFile(built("*.whl")) as wheel:
    LAYERS = sorted(re.findall(r"_C\.torch(\S+)\.so", " ".join(wheel.namelist())))


def pip_install(environment, *arguments):
    python = environment / "bin/python"
    options = ["--no-compile", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "--python", python, "install", *options, *arguments)


@pytest.fixture(scope="module", params=LAYERS)
def installed(tmp_path_factory, request):
    """A new environment with the wheel, and with each of its releases of torch from PyPI.

    A wheel for this environment's torch alone borrows that, though not its .pth files.
    """
    folder = tmp_path_factory.mktemp(f"torch{request.param}-")
    venv.create(folder, symlinks=True)
    if [RELEASE] == LAYERS:
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
        pip_install(folder, "--no-index", "--no-deps", "--ignore-installed", built("*.whl"))
    else:
        pip_install(folder, "--only-binary=:all:", built("*.whl"), f"torch=={request.param}.*")
    yield folder
    shutil.rmtree(folder)  # with CUDA's libraries, it is several gigabytes


def run_in(environment, program, *arguments, **variables):
    """With no compiler to be found."""
    alone = {"PATH": str(environment / "bin"), "CXX": "", "KEEL_CACHE_DIR": f"{environment}/cache"}
    return run(f"bin/{program}", *arguments, cwd=environment, **alone | variables)


def test_the_sdist_has_every_source_and_takes_any_supported_torch():
    with tarfile.open(built("*.tar.gz")) as archive:
        members = {member.name.partition("/")[2]: member for member in archive}
        metadata = archive.extractfile(members["PKG-INFO"]).read().decode()
    assert set(run("git", "ls-files").split()) - set(members) == set()
    assert [name for name in members if name.startswith((".env", "build/", "dist/"))] == []
    assert re.search(r"Requires-Dist: torch.*>=2\.11", metadata)


def test_the_wheel_depends_on_the_releases_that_it_has_layers_for():
    with zipfile.ZipFile(built("*.whl")) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        (line,) = re.findall(r"Requires-Dist: (torch\W.*)", wheel.read(name).decode())
    taken = Requirement(line).specifier.filter(f"2.{minor}" for minor in range(30))
    assert LAYERS and list(taken) == LAYERS


def test_the_wheel_trains_the_quickstart_from_its_own_files(installed):
    where = run_in(installed, "python", "-c", "from torch_keel import _C; print(_C.__file__)")
    assert where.startswith(str(installed))
    printed = run_in(installed, "keel", "demo", "--sample", "--epochs", "2")
    first, second = map(float, re.findall(r"test loss (\S+)", printed))
    assert second < first
    assert "0 CPU fallbacks" in printed


ACROSS_THE_LIBRARIES = """
import torch, torch_keel
x = torch.ones(3, device="keel")
step = torch.keel.capture(lambda x: x * 2)
print([step(x * n).sum().item() for n in range(5)])
assert torch.keel.stats()["replays"] > 0
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    assert torch_keel._C.is_listened_to()
for fail in (lambda: x[x.long() * 7].cpu(), lambda: x.new_empty(1 << 45)):
    try:
        fail()
    except Exception as error:
        print(type(error).__name__)
"""


def test_a_layer_shares_the_cores_state_and_exceptions(installed):
    printed = run_in(installed, "python", "-c", ACROSS_THE_LIBRARIES, USE_KEEL="1")
    assert printed.splitlines() == [
        "[0.0, 6.0, 12.0, 18.0, 24.0]",
        "IndexError",
        "OutOfMemoryError",
    ]


@pytest.mark.parametrize("switch", ["", "1"])
def test_only_the_switch_loads_the_wheel(installed, switch):
    source = "import sys, torch; print('torch_keel' in sys.modules, torch.cuda.is_available())"
    loaded, available = run_in(installed, "python", "-c", source, USE_KEEL=switch).split()
    assert loaded == str(bool(switch))
    assert available == "True" or not switch


if sys.platform == "linux":

    def test_the_wheel_needs_only_torch_and_the_system(installed):
        libraries = list(installed.glob("lib/*/site-packages/torch_keel*/*.so*"))
        layers = [library for library in libraries if library.name.startswith("_C.")]
        assert len(layers) == len(LAYERS)
        for layer in layers:
            needed = run("patchelf", "--print-needed", layer)
            assert "libstdc++" in needed, "torch's must be shared"
            assert "libkeel.so" in needed and "glslang" not in needed
        carried = {library.name for library in libraries}
        given = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c10|torch_\w+)\.so|ld-linux"
        for library in libraries:
            paths = run("patchelf", "--print-rpath", library).strip().split(":")
            assert all(path.startswith("$ORIGIN") for path in filter(None, paths)), paths
            needed = set(run("patchelf", "--print-needed", library).split()) - carried
            assert [name for name in needed if not re.match(given, name)] == []
