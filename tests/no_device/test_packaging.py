"""Which torch a build takes, and what another one is told. tests/wheel tries the wheel."""

import os
import re
import runpy
import sys
import venv
from pathlib import Path

import pytest
import torch
from torch_keel import _C, _loader

ROOT = Path(__file__).parents[2]
target_torch = runpy.run_path(str(ROOT / "tools/target_torch.py"))
SUPPORTED = target_torch["SUPPORTED"]


def put_torch(folder, version):
    (folder / "torch").mkdir(parents=True)
    (folder / "torch/__init__.py").write_text("raise SystemExit('too slow to import')")
    (folder / "torch/version.py").write_text(f"__version__ = {version!r}")


@pytest.fixture
def isolated(tmp_path, monkeypatch):
    """An environment's packages, and a build's, which hide them in the way that pip's do."""
    venv.create(tmp_path / "user", symlinks=True)
    build = tmp_path / "build"
    build.mkdir()
    (build / "sitecustomize.py").write_text(
        "import sys; sys.path[:] = [path for path in sys.path if 'site-packages' not in path]"
    )
    monkeypatch.setattr(sys, "executable", str(tmp_path / "user/bin/python"))
    monkeypatch.setenv("PYTHONPATH", str(build))
    return next(tmp_path.glob("user/lib/*/site-packages")), build


def dependencies(state="wheel"):
    provider = target_torch["Dependencies"]()
    provider.build_state(state)
    return provider.dynamic_metadata({"others": ["rich"]}, {})["dependencies"]


def build_requirements():
    return target_torch["Dependencies"]().get_requires_for_dynamic_metadata({})


def test_an_isolated_build_takes_the_users_torch(isolated):
    put_torch(isolated[0], "2.12.1+cu130")
    assert build_requirements() == []
    assert dependencies() == ["torch==2.12.*", "rich"]
    assert dependencies("sdist") == [SUPPORTED, "rich"]


@pytest.mark.parametrize("version", [None, "2.9.1", "2.99.0a0+git1234"])
def test_without_a_supported_torch_the_build_asks_for_one(isolated, version):
    user, build = isolated
    if version:
        put_torch(user, version)
    assert build_requirements() == [SUPPORTED]
    with pytest.raises(SystemExit, match=f'pip install "{SUPPORTED}"'):
        dependencies()
    put_torch(build, "2.14.1")
    assert dependencies()[0] == "torch==2.14.*"


@pytest.mark.parametrize(
    ("versions", "wanted"),
    [
        (["2.11.0"], "torch==2.11.*"),
        (["2.11.0", "2.14.1+cpu"], f"{SUPPORTED},!=2.12.*,!=2.13.*"),
        ([f"{release}.0" for release in _loader._RELEASES], SUPPORTED),
    ],
)
def test_a_wheel_depends_on_the_releases_of_its_layers(tmp_path, monkeypatch, versions, wanted):
    for version in versions:
        put_torch(tmp_path / version, version)
    folders = [str(tmp_path / version / "torch") for version in versions]
    monkeypatch.setenv("KEEL_TORCHES", os.pathsep.join(folders))
    assert dependencies() == [wanted, "rich"]


def test_the_cores_headers_hold_no_variables():
    """In a wheel, a layer would have a copy of its own."""
    variable = re.compile(r"^ *(thread_local|inline|static) (?!const)[^(=;]+([=;]|\w\{)", re.M)
    for line in ("inline Hooks hooks;", "  static int n = 0;", "    thread_local T* p{};"):
        assert variable.search(line)
    headers = set(ROOT.glob("src/**/*.h")) - set(ROOT.glob("src/aten/**/*.h"))
    assert [found[0] for path in headers for found in variable.finditer(path.read_text())] == []


def test_every_file_names_the_same_releases():
    releases = target_torch["RELEASES"]
    assert releases == _loader._RELEASES
    assert SUPPORTED in (ROOT / "requirements.txt").read_text().split()
    for page in ("README.md", "docs/guide/install.md"):
        assert f"{releases[0]} to {releases[-1]}" in (ROOT / page).read_text()


@pytest.mark.parametrize(
    ("version", "otherwise"), [("2.12.0+cpu", "make setup"), ("2.99.0", "built for torch 2.11 to")]
)
def test_another_torch_release_is_refused(monkeypatch, version, otherwise):
    assert _C.built_for.endswith(_loader._built_for(_C.__file__))
    monkeypatch.setattr(_loader, "_built_for", lambda _: "2.13")
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError) as refusal:
        _loader.load_extension()
    for part in (f"torch {version} is installed", 'pip install "torch==2.13.*"', otherwise):
        assert part in str(refusal.value)


@pytest.fixture
def layered(tmp_path, monkeypatch):
    """The loader, in a package that holds three layers as a wheel does."""
    for release in ("2.11", "2.12", "2.14"):
        (tmp_path / f"_C.torch{release}.so").write_text("not a library")
    monkeypatch.setattr(_loader, "__file__", str(tmp_path / "_loader.py"))
    monkeypatch.setattr(_loader, "_EXTENSION", "torch_keel._absent")


def test_the_layer_of_the_running_torch_is_tried_and_a_failure_has_its_remedy(layered, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.12.1+cu130")
    with pytest.raises(ImportError, match=r"_C\.torch2\.12\.so.*pip install --force-reinstall"):
        _loader.load_extension()


@pytest.mark.parametrize("version", ["2.13.0", "2.1.1", "2.110.0"])
def test_a_torch_without_a_layer_is_told_the_releases(layered, monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=r"for torch 2.11, 2.12, 2.14, but.*==2.14.*pip install"):
        _loader.load_extension()
