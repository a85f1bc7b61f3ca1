"""`keel tune`: the search, and what later runs make of its file."""

import json
import os
import time
from pathlib import Path

import pytest
import torch
from oracle import assert_matches
from processes import run_python
from torch_keel import _C
from torch_keel.tools import cli
from torch_keel.tools.tuning import samples, search

SIDE = 256  # a stored tile is passed over where it would multiply much padding


@pytest.fixture
def tuning():
    """The process's values, which start empty and are put back afterwards."""
    stored = _C.tuning(0)
    before, stored.values = stored.values, {}
    yield stored
    stored.values = before


def product(compute=lambda a, b: [a @ b]):
    return samples.Sample("product", torch.float32, [(SIDE, SIDE)] * 2, compute)


def tile_parameter(tuning):
    heard = search.consulted(product(), tuning)
    return next(item for item in heard.items() if item[0].endswith(".tile"))


def kernels_of(call):
    _C.start_profile()
    call()
    return [kernel[0] for kernel in _C.stop_profile()]


def test_a_value_applies_to_its_bucket_alone(tuning):
    parameter, options = tile_parameter(tuning)
    a = torch.randn(SIDE, SIDE).to("keel")
    other_bucket = kernels_of(lambda: a @ a.T)
    seen = set()
    for value in options[:3]:
        tuning.values = {parameter: value}
        seen.add(tuple(kernels_of(lambda: a @ a)))
        assert_matches(a @ a, a.cpu() @ a.cpu(), tolerance=(1e-4, 1e-4))
        assert kernels_of(lambda: a @ a.T) == other_bucket
    assert len(seen) > 1


def test_a_value_that_is_not_offered_is_passed_over(tuning):
    parameter, _ = tile_parameter(tuning)
    a = torch.randn(SIDE, SIDE).to("keel")
    built_in = kernels_of(lambda: a @ a)
    tuning.values = {parameter: 9990010010010011}
    assert kernels_of(lambda: a @ a) == built_in


def test_the_fastest_correct_value_wins(tuning):
    wrong, failing, right, slow = 1, 2, 3, 4

    def compute(a, b):
        value = tuning.values["planted"]
        if value == failing:
            raise RuntimeError("no such kernel")
        result = torch.empty_like(a)
        # One after the other, since a GPU would run independent products side by side.
        for _ in range({wrong: 1, right: 2, slow: 40}.get(value, 20)):
            torch.mm(a, b, out=result)
        if value == wrong:
            result[-1, -1] = torch.nan
        return [result]

    contest = search.Contest(product(compute), "planted", time.monotonic() + 600)
    finding = contest.decide([wrong, failing, right, slow])
    assert (finding.value, set(finding.rejected)) == (right, {wrong, failing})
    assert tuning.values == {}


def test_the_samples_reach_every_kind_of_parameter(tuning):
    first = {}
    for sample in samples.samples(torch.keel.get_device_properties()):
        first.setdefault(sample.name.split()[0], sample)
    names = [name for sample in first.values() for name in search.consulted(sample, tuning)]
    families = {name.partition(".")[0] for name in names}
    assert families == {"matmul", "attention", "convolution", "filter_gradient"}


def test_the_search_stops_in_time(tuning):
    assert not search.search(1e-9, print)
    assert tuning.values == {}


@pytest.mark.parametrize("arguments", [["--seconds", "0"], ["--seconds", "5", "--reset"]])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["tune", *arguments])


CHILD = f"""
import hashlib, json, warnings
from torch_keel import _C
from torch_keel.tools import cli
from torch_keel.tools.tuning import samples, search

def state():
    torch.manual_seed(0)
    a = torch.randn({SIDE}, {SIDE}).to("keel")
    _C.start_profile()
    bits = hashlib.sha1((a @ a).cpu().numpy().tobytes()).hexdigest()
    kernels = [kernel[0] for kernel in _C.stop_profile()]
    return dict(values=_C.tuning(0).values, bits=bits, kernels=kernels)
"""


def test_later_runs_load_what_was_stored(tmp_path):
    # The children share the compiled kernels, but must not move the user's own tuning.
    home = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    kernels = Path(os.getenv("KEEL_CACHE_DIR") or home / "keel", "kernels")
    (cache := tmp_path / "cache").mkdir()
    if kernels.is_dir():
        (cache / "kernels").symlink_to(kernels)

    def child(source):
        *text, last = run_python(
            source,
            prelude="import torch\n" + CHILD,
            XDG_DATA_HOME=str(tmp_path),
            KEEL_CACHE_DIR=str(cache),
        ).splitlines()
        return "\n".join(text), json.loads(last)

    # Timings differ from machine to machine, so each choice in turn is said to be faster.
    text, (built_in, tuned) = child(f"""
        built_in = state()
        square = samples.Sample("square", torch.float32, [({SIDE}, {SIDE})], lambda a: [a @ a])
        search.samples = lambda device: [square]
        def timed(self, values):
            return {{v: 1.0 if v == 0 else 0.1 if v // 10**13 in (8, 32) else 0.5 for v in values}}
        search.Contest._time = timed
        assert cli.main(["tune", "--seconds", "200"]) == 0
        print(json.dumps([built_in, state()]))
    """)
    (file,) = (tmp_path / "keel/tuning").iterdir()
    assert "The search is complete" in text
    assert "rejected" not in text
    assert built_in["values"] == {}
    assert tuned["values"]

    (cache / "tuning").mkdir()
    file.rename(cache / "tuning" / file.name)  # where the first release kept it
    text, loaded = child("""
        cli.main(["doctor", "--no-test"])
        print(torch.keel.memory_summary())
        print(json.dumps(state()))
    """)
    assert loaded == tuned
    assert (
        f"/keel/tuning/{file.name}" in text
        and file.exists()
        and not any((cache / "tuning").iterdir())
    )
    assert f"tuned parameters {len(tuned['values'])} 1024" in " ".join(text.split())

    file.write_bytes(file.read_bytes()[:-30])
    text, (ignored, warned) = child("""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ignored = state()
        assert cli.main(["tune", "--reset"]) == 0
        print(json.dumps([ignored, [str(warning.message) for warning in caught]]))
    """)
    assert ignored == built_in
    assert sum("damaged" in message and str(file) in message for message in warned) == 1
    assert "built-in defaults" in text
    assert not file.exists()
