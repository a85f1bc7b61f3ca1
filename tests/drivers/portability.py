"""Checks the kernels that a run under KEEL_EMULATE=apple left in its cache.

python tests/drivers/portability.py CACHE_DIR [--complete]

Each must be valid SPIR-V, ask for nothing that MoltenVK lacks, and translate to Metal's language.
"""

import argparse
import os
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mesa import FOLDER, Mesa

SOURCES = Path(__file__).parents[2] / "src"
MAGIC = struct.pack("<I", 0x07230203)
CAPABILITIES = {
    "Shader",
    "Int8",
    "Int16",
    "Int64",
    "Float16",
    "StorageBuffer8BitAccess",
    "StorageBuffer16BitAccess",
    "PhysicalStorageBufferAddresses",
    "SignedZeroInfNanPreserve",
    "RoundingModeRTE",
    "GroupNonUniform",
    "GroupNonUniformArithmetic",
    "GroupNonUniformBallot",
    "GroupNonUniformShuffle",
    "GroupNonUniformShuffleRelative",
    "GroupNonUniformVote",
}
VALIDATE = ["spirv-val", "--target-env", "vulkan1.3", "--scalar-block-layout", "-"]
# Debian 12's own is older than any MoltenVK that Keel takes.
SPIRV_CROSS = Mesa(FOLDER).root / "usr/bin/spirv-cross"
TRANSLATE = [*Mesa(FOLDER).loader(), SPIRV_CROSS, "--msl", "--msl-version", "30000", "-"]
UNROLLED_UP_TO = re.compile(r"OpLoopMerge .* Unroll\n(?:.*\n){0,3}?.*LessThan %\d+ %\d+ (%\d+)")


def modules(cache):
    """An entry is a checksum, a count of words, the SPIR-V, then the driver's data."""
    for path in sorted(cache.glob("kernels/*.kernel")):
        entry = path.read_bytes()
        (words,) = struct.unpack_from("<Q", entry, 8)
        if entry[16:20] == MAGIC:
            yield entry[16 : 16 + 4 * words]


def call(command, spirv):
    return subprocess.run(command, input=spirv, capture_output=True, check=False)


def examine(spirv):
    """The kernel's name, and what is wrong with it."""
    text = call(["spirv-dis", "--raw-id", "-"], spirv).stdout.decode()
    name = re.search(r'OpString "(.*)"', text)[1]
    problems = [
        f"needs {needed}" for needed in set(re.findall(r"OpCapability (\w+)", text)) - CAPABILITIES
    ]
    if "NoContraction" in text:
        problems.append("has NoContraction, which Metal runs unoptimised")
    if names := set(re.findall(r'Op(?:Member)?Name .*"(.*)"', text)) - {"end_of_args"}:
        problems.append(f"has names, which may be words of C++: {sorted(names)}")
    constants = set(re.findall(r"(%\d+) = OpConstant ", text))
    if constants.intersection(UNROLLED_UP_TO.findall(text)):
        problems.append("has a loop of a fixed length, which Metal would not be told to unroll")
    for command in [VALIDATE] + [TRANSLATE] * SPIRV_CROSS.exists():
        if (done := call(command, spirv)).returncode != 0:
            problems.append(done.stderr.decode().strip())
    return name, problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--complete", action="store_true", help="require every shader to be there")
    options = parser.parse_args()
    if not SPIRV_CROSS.exists():
        print("Nothing is translated to Metal until `make test-drivers` has fetched SPIRV-Cross.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(examine, modules(options.cache)))
    failures = [f"{name}: {'; '.join(problems)}" for name, problems in results if problems]

    seen = {name.split()[0] for name, _ in results}
    for path in sorted(SOURCES.rglob("*.comp")) if options.complete else ():
        shader = path.relative_to(SOURCES).with_suffix("").as_posix().removeprefix("ops/")
        if shader not in seen:
            failures.append(f"{shader}: no test compiled it")
    print(*failures, f"{len(results)} kernels of {len(seen)} shaders checked", sep="\n")
    return int(bool(failures) or not results)


if __name__ == "__main__":
    sys.exit(main())
