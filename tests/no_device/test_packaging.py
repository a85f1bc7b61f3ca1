"""Which torch a build takes, and what another one is told. tests/wheel tries the wheel."""

import json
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


def test_every_file_names_the_same_releases():
    (major, oldest), (_, newest) = target_torch["OLDEST"], target_torch["NEWEST"]
    assert tuple(f"{major}.{minor}" for minor in range(oldest, newest + 1)) == _loader._RELEASES
    assert SUPPORTED in (ROOT / "requirements.txt").read_text().split()
    assert json.dumps(_loader._RELEASES) in (ROOT / ".github/workflows/wheels.yml").read_text()
    for page in ("README.md", "docs/guide/install.md"):
        assert f"{major}.{oldest} to {major}.{newest}" in (ROOT / page).read_text()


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


def test_a_missing_symbol_comes_with_the_remedy(monkeypatch):
    def import_module(name):
        raise ImportError("undefined symbol: _ZN3c105Error")

    monkeypatch.setattr(_loader.importlib, "import_module", import_module)
    with pytest.raises(ImportError, match=r"_ZN3c105Error.*pip install --force-reinstall"):
        _loader.load_extension()
