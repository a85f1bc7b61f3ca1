"""Mesa's Vulkan drivers, started without their GPUs.

Debian's packages are unpacked into a folder, and nothing is installed. A program then runs under
that folder's C library, over a kernel interface that accepts everything and executes nothing.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build/drivers"
MIRROR = "http://deb.debian.org/debian"
RELEASE = "trixie"
BACKPORTS = f"{RELEASE}-backports"  # the release's own Mesa lacks Apple's GPUs and RDNA4
PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim", "libdrm-dev", "spirv-cross"]
KEYRING = Path("usr/share/keyrings/debian-archive-keyring.gpg")
LAYER = "VK_LAYER_KEEL_recorder"


@dataclass(frozen=True)
class Gpu:
    title: str
    driver: str
    shim: str
    variables: dict = field(default_factory=dict)
    for_assembly: dict = field(default_factory=dict)


def amd(title, chip):
    return Gpu(title, "radeon", "libamdgpu_noop_drm_shim.so", {"AMDGPU_GPU_ID": chip})


def intel(title, pci_id, *, subslices, units, own_memory):
    description = f"{pci_id:#x} {subslices} {units} {own_memory:d}"
    return Gpu(title, "intel", "libi915_stub.so", {"I915_STUB": description})


GPUS = {
    "rdna2": amd("Radeon RX 6800", "navi21"),
    "rdna3": amd("Radeon RX 7900", "navi31"),
    "rdna4": amd("Radeon RX 9070", "gfx1201"),
    "vega": amd("Ryzen APU with Vega", "raven"),
    "iris": intel("Iris Xe", 0x9A49, subslices=6, units=16, own_memory=False),
    "a770": intel("Arc A770", 0x56A0, subslices=32, units=16, own_memory=True),
    "b580": intel("Arc B580", 0xE20B, subslices=20, units=8, own_memory=True),
    "m1": Gpu("Apple M1", "asahi", "libasahi_noop_drm_shim.so", {}, {"AGX_MESA_DEBUG": "shaders"}),
}


def call(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


class Mesa:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.root = self.folder / "root"
        self.libraries = self.root / "usr/lib/x86_64-linux-gnu"

    def prepare(self):
        if not self.root.exists():
            self.download()
        compiler = os.environ.get("CXX", "c++")
        self.build("libi915_stub.so", "i915_stub.c", compiler, "-x", "c")
        self.build("libkeel_recorder.so", "recorder.cpp", compiler, "-std=c++20")
        layer = {
            "name": LAYER,
            "type": "GLOBAL",
            "library_path": str(self.libraries / "libkeel_recorder.so"),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "description": "records what the driver makes of each kernel",
        }
        manifest = {"file_format_version": "1.1.0", "layer": layer}
        (self.root / "recorder.json").write_text(json.dumps(manifest))

    def download(self):
        if not shutil.which("apt-get") or os.uname().machine != "x86_64":
            sys.exit("Mesa's drivers come from Debian, so this needs apt-get on x86-64.")
        state = self.folder / "apt"
        shutil.rmtree(state, ignore_errors=True)
        for name in ("lists/partial", "archives/partial", "none", "root"):
            (state / name).mkdir(parents=True)
        (state / "status").touch()

        keyring = "/" / KEYRING
        if not keyring.exists():  # Ubuntu offers it, but does not install it
            call("apt-get", "-qq", "download", "debian-archive-keyring", cwd=state)
            call("dpkg", "-x", *state.glob("*.deb"), state)
            keyring = state / KEYRING
        (state / "sources.list").write_text(
            "".join(
                f"deb [arch=amd64 signed-by={keyring}] {MIRROR} {suite} main\n"
                for suite in (RELEASE, BACKPORTS)
            )
        )
        # The system's settings stay, for its proxy. Its hooks and its state are left out.
        (state / "apt.conf").write_text(f"""
            Dir::Etc::SourceList "{state}/sources.list";
            Dir::Etc::SourceParts "{state}/none";
            Dir::Etc::PreferencesParts "{state}/none";
            Dir::State "{state}";
            Dir::State::status "{state}/status";
            Dir::Cache "{state}";
            Dir::Cache::pkgcache "pkgcache.bin";
            Acquire::Languages "none";
            Acquire::GzipIndexes "false";
            APT::Sandbox::User "root";
            #clear APT::Update;
        """)
        apt = ["apt-get", "-qq", "-c", state / "apt.conf"]
        call(*apt, "update")
        call(
            *apt,
            "install",
            "--download-only",
            "--no-install-recommends",
            "-t",
            BACKPORTS,
            *PACKAGES,
        )
        for package in state.glob("archives/*.deb"):
            call("dpkg", "-x", package, state / "root")
        (state / "root").rename(self.root)
        shutil.rmtree(state)

    def build(self, library, source, *compiler):
        text = "".join(path.read_text() for path in [HERE / source, *HERE.glob("*.h")])
        built_from = self.libraries / f"{library}.source"
        if built_from.exists() and built_from.read_text() == text:
            return
        headers = self.root / "usr/include"
        folders = [Path(sys.prefix, "include"), headers / "libdrm", headers]
        searched = [word for folder in folders for word in ("-idirafter", folder)]
        call(
            *compiler, "-shared", "-fPIC", *searched, HERE / source, "-o", self.libraries / library
        )
        built_from.write_text(text)

    def loader(self):
        return [self.libraries / "ld-linux-x86-64.so.2", "--library-path", self.libraries]

    def command(self, gpu):
        """What precedes a program. With the environment's own libdrm, no device would appear."""
        names = [gpu.shim, "libdrm.so.2", "libdrm_amdgpu.so.1"]
        preloaded = " ".join(str(self.libraries / name) for name in names)
        return [*self.loader(), "--preload", preloaded]

    def variables(self, gpu):
        (manifest,) = self.root.glob(f"usr/share/vulkan/icd.d/{gpu.driver}_icd*.json")
        return gpu.variables | {
            "VK_DRIVER_FILES": str(manifest),
            "VK_ADD_LAYER_PATH": str(self.root),
            "VK_INSTANCE_LAYERS": LAYER,
            "MESA_SHADER_CACHE_DISABLE": "true",
        }
