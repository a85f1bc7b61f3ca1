"""A seeded sample of the conformance run, and planted faults that the driver must notice.

Importing PyTorch's databases freezes torch.backends' flags, so they stay in other processes.
"""

import json
from pathlib import Path

import pytest
from processes import run_python

PRELUDE = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"


def test_a_seeded_sample_conforms():
    source = """
        import json, random
        import torch_keel
        from conformance import catalog, judge, report
        known = report.read_known_failures()
        assert {name for name, _ in known} <= {*catalog.OPERATORS, *catalog.MODULES}
        tasks = random.Random(0).sample(catalog.all_tasks(), 40)
        outcomes = [judge.judge(task, most_samples=2) for task in tasks]
        problems = {f"{o.name} {o.dtype}": report.surprise(o, known) for o in outcomes}
        print(json.dumps([problems, sum(outcome.trials for outcome in outcomes)]))
    """
    problems, trials = json.loads(run_python(source, prelude=PRELUDE))
    assert {task: problem for task, problem in problems.items() if problem} == {}
    assert trials > 100


@pytest.fixture(scope="module")
def planted():
    source = """
        import json, os, time, torch
        from conformance import catalog, judge, report, workers

        def on_keel(wrong):
            return lambda x, **out: wrong(x, **out) if x.is_keel else torch.neg(x, **out)

        FAULTS = {
            "none": torch.neg,
            "value": lambda x, **out: torch.neg(x * 1.001, **out),
            "strided out": lambda x, out=None: -x if out is None else out.contiguous().copy_(-x),
            "gradient": lambda x, **out: torch.neg(2 * x - x.detach(), **out),
            "fallback": lambda x, **out: torch.neg(x.double().neg().neg().float(), **out),
            "error": lambda x, **out: x.view(7, 7, 7),
            "crash": lambda x, **out: os._exit(3),
        }

        def run(task, most_samples):
            if task.name == "hang":
                time.sleep(600)
            catalog.OPERATORS["neg"].op = on_keel(FAULTS[task.name])
            outcome = judge.judge(catalog.Task("neg", "float32"), most_samples)
            outcome.name, outcome.most_samples = task.name, None
            return outcome

        workers._CONTEXT = workers.multiprocessing.get_context("fork")
        tasks = [catalog.Task(name, "float32") for name in ("crash", *FAULTS)]
        found = list(workers.run_tasks(tasks[:-1], 1, 200, 200, 1, run))
        found += workers.run_tasks([catalog.Task("hang", "float32")], 1, 1, 200, 1, run)
        known = {(outcome.name, "float32"): "planted" for outcome in found}
        print(json.dumps({o.name: [o.status, report.surprise(o, known)] for o in found}))
    """
    return json.loads(run_python(source, prelude=PRELUDE))


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("none", "native"),
        ("value", "wrong"),
        ("strided out", "wrong"),
        ("gradient", "wrong"),
        ("fallback", "fallback"),
        ("error", "raises"),
        ("crash", "crash"),
        ("hang", "hang"),
    ],
)
def test_planted_faults_are_told_apart(planted, fault, status):
    assert planted[fault][0] == status


def test_only_an_exception_can_be_a_known_failure(planted):
    assert [fault for fault, (_, surprise) in planted.items() if surprise is None] == ["error"]
    assert "passes now" in planted["none"][1]
