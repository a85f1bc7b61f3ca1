"""Writes an sdist, and a wheel that carries its own libraries, to dist/. `make dist` runs this."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import target_torch

DIST = Path("dist")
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


def main() -> None:
    release = target_torch.require().release
    shutil.rmtree(DIST, ignore_errors=True)
    _run("build", "--no-isolation", "--sdist", "--outdir", DIST)
    with tempfile.TemporaryDirectory() as folder:
        # A build tag, which must start with a digit, puts torch's release in the file's name.
        settings = ["-Cbuild-dir=build/release", f"-Cwheel.build-tag=1torch{release}"]
        _run("build", "--no-isolation", "--wheel", "--outdir", folder, *settings)
        _bundle_libraries(next(Path(folder).glob("*.whl")))
    print(*sorted(DIST.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
