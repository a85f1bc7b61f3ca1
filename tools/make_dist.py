"""Writes an sdist, and a wheel that carries its own libraries, to dist/. `make dist` runs this."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import target_torch

DIST = Path("dist")
OTHER_TORCHES = Path("build/torch")
# The user's torch has loaded these before Keel's extension asks for them.
TORCH_LIBRARIES = ("libc10", "libtorch")


def _run(*arguments: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", *arguments], check=False).returncode != 0:
        raise SystemExit(f"{arguments[0]} failed.")


def _bundle_libraries(wheel: Path) -> None:
    if sys.platform == "darwin":
        excluded = [f"--exclude={name}" for name in TORCH_LIBRARIES]
        options = ["--ignore-missing-dependencies", *excluded]
        _run("delocate.cmd.delocate_wheel", *options, "--wheel-dir", DIST, wheel)
    else:
        excluded = [f"--exclude={name}*" for name in TORCH_LIBRARIES]
        _run("auditwheel", "repair", *excluded, "--wheel-dir", DIST, wheel)


def _folder_of_torch(release: str, own: target_torch.Torch) -> str:
    """A layer needs torch's headers and libraries, but none of the packages that torch needs."""
    if release == own.release:
        return own.folder
    target = OTHER_TORCHES / release
    if not (target / "torch/version.py").exists():
        options = ["--no-deps", "--no-compile", "--only-binary=:all:", "--upgrade"]
        _run("pip", "install", *options, "--target", target, f"torch=={release}.*")
    return str(target.resolve() / "torch")


def main() -> None:
    own = target_torch.require()
    names = {"all": target_torch.RELEASES, "installed": (own.release,)}
    names |= {release: (release,) for release in target_torch.RELEASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torch", nargs="+", choices=names, help="what the wheel serves")
    asked = {release for name in parser.parse_args().torch for release in names[name]}
    releases = [release for release in target_torch.RELEASES if release in asked]
    os.environ["KEEL_TORCHES"] = os.pathsep.join(_folder_of_torch(each, own) for each in releases)

    settings = ["-Cbuild-dir=build/release"]
    if len(releases) < len(target_torch.RELEASES):
        # A build tag, which must start with a digit, puts the releases in the file's name.
        settings.append(f"-Cwheel.build-tag=1torch{'_'.join(releases)}")
    shutil.rmtree(DIST, ignore_errors=True)
    _run("build", "--no-isolation", "--sdist", "--outdir", DIST)
    with tempfile.TemporaryDirectory() as folder:
        _run("build", "--no-isolation", "--wheel", "--outdir", folder, *settings)
        _bundle_libraries(next(Path(folder).glob("*.whl")))
    print(*sorted(DIST.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
