"""Tries what `make dist` wrote. Only `make test-dist` collects this file."""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
RELEASE = ".".join(torch.__version__.split(".")[:2])


def built(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def run(*command, cwd=ROOT, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment with the wheel. It borrows this one's torch, but not its .pth files."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--no-index", "--no-deps", "--ignore-installed", built("*.whl"))
    return folder


def test_the_sdist_has_every_source_and_takes_any_supported_torch():
    with tarfile.open(built("*.tar.gz")) as archive:
        members = {member.name.partition("/")[2]: member for member in archive}
        metadata = archive.extractfile(members["PKG-INFO"]).read().decode()
    assert set(run("git", "ls-files").split()) - set(members) == set()
    assert [name for name in members if name.startswith((".env", "build/", "dist/"))] == []
    assert re.search(r"Requires-Dist: torch.*>=2\.11", metadata)


def test_the_wheel_names_its_torch(installed):
    assert f"torch{RELEASE}-" in built("*.whl").name
    (metadata,) = installed.glob("lib/*/site-packages/torch_keel-*/METADATA")
    assert f"Requires-Dist: torch=={RELEASE}.*" in metadata.read_text()


def test_the_wheel_trains_the_quickstart_from_its_own_files(installed):
    where = run("bin/python", "-c", "import torch_keel; print(torch_keel.__file__)", cwd=installed)
    assert where.startswith(str(installed))
    arguments = ["demo", "--sample", "--epochs", "2"]
    printed = run("bin/keel", *arguments, cwd=installed, KEEL_CACHE_DIR=str(installed / "cache"))
    first, second = map(float, re.findall(r"test loss (\S+)", printed))
    assert second < first
    assert "0 CPU fallbacks" in printed


@pytest.mark.parametrize("switch", ["", "1"])
def test_only_the_switch_loads_the_wheel(installed, switch):
    source = "import sys, torch; print('torch_keel' in sys.modules, torch.cuda.is_available())"
    loaded, available = run("bin/python", "-c", source, cwd=installed, USE_KEEL=switch).split()
    assert loaded == str(bool(switch))
    assert available == "True" or not switch


if sys.platform == "linux":

    def test_the_wheel_needs_only_torch_and_the_system(installed):
        libraries = list(installed.glob("lib/*/site-packages/torch_keel*/*.so*"))
        assert libraries
        (extension,) = (library for library in libraries if library.name.startswith("_C."))
        assert "libstdc++" in run("patchelf", "--print-needed", extension), "torch's must be shared"
        carried = {library.name for library in libraries}
        given = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c10|torch_\w+)\.so|ld-linux"
        for library in libraries:
            paths = run("patchelf", "--print-rpath", library).strip().split(":")
            assert all(path.startswith("$ORIGIN") for path in filter(None, paths)), paths
            needed = set(run("patchelf", "--print-needed", library).split()) - carried
            assert [name for name in needed if not re.match(given, name)] == []
