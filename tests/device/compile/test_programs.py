"""Random programs of views and in-place writes give eager's values, interpreted and replayed."""

import re

import programs
import pytest
import torch
from compiled import replays

FEATURES = ("views", "pointwise", "in_place", "in_place", "casts", "reductions")
UPLOAD = re.compile(r"integers\(.*?\)\.to\(torch\.\w+\)\.to\(device\)")
GIVEN = 5  # statements that make the arguments, which may share memory


def as_function(program):
    """The source of `make`, which returns arguments, and `work`, which returns all its tensors."""

    def names(statements):
        return [line.partition(" = ")[0] for line in statements if re.match(r"t\d+ = ", line)]

    setup, body = program[:GIVEN], "\n    ".join(program[GIVEN:])
    for number, upload in enumerate(UPLOAD.findall(body), len(program)):
        setup.append(f"t{number} = {upload}")
        body = body.replace(upload, f"t{number}", 1)
    arguments, results = (", ".join(names(part)) for part in (setup, program[GIVEN:]))
    setup = "\n    ".join(setup)
    return (
        f"def make():\n    {setup}\n    return [{arguments}]\n"
        f"def work({arguments}):\n    {body}\n    return [{results}]\n"
    )


def outcome(scope, work):
    arguments = scope["make"]()
    return [each.cpu() for each in (*work(*arguments), *arguments)]


@pytest.mark.parametrize("seed", range(6))
def test_a_program_agrees_with_the_cpu(seed, routes):
    source = as_function(programs.generate(seed, 20, FEATURES, ("float32", "int32")))
    cpu, keel = (programs.new_scope(device) for device in ("cpu", "keel"))
    for scope in (cpu, keel):
        exec(source, scope)
    want, compiled = outcome(cpu, cpu["work"]), torch.compile(keel["work"])
    before = replays()
    for _ in range(4):
        programs.assert_same(outcome(keel, compiled), want, [source], signed_zeros=False)
    assert (replays() > before) == ("traced" in routes())
