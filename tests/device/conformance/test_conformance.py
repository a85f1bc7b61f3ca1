"""A seeded sample of the conformance run, and planted faults that the driver must notice.

Importing PyTorch's databases freezes torch.backends' flags, so they stay in other processes.
"""

import json
from collections import namedtuple

import pytest
from processes import run_python

Result = namedtuple("Result", "name status trials surprise")


@pytest.fixture(scope="module")
def results():
    source = """
        import json, os, random, time, torch
        from conformance import catalog, judge, report, workers

        def on_keel(wrong):
            return lambda x, **out: wrong(x, **out) if x.is_keel else torch.neg(x, **out)

        FAULTS = {
            "none": torch.neg,
            "value": lambda x, **out: torch.neg(x * 1.001, **out),
            "strided out": lambda x, out=None: -x if out is None else out.contiguous().copy_(-x),
            "gradient": lambda x, **out: torch.neg(2 * x - x.detach(), **out),
            "fallback": lambda x, **out: (x.double().histc(), torch.neg(x, **out))[1],
            "error": lambda x, **out: x.view(7, 7, 7),
            "crash": lambda x, **out: os._exit(3),
        }

        def run(task, most_samples):
            if task.name == "hang":
                time.sleep(600)
            if task.name not in FAULTS:
                return judge.judge(task, most_samples)
            catalog.OPERATORS["neg"].op = on_keel(FAULTS[task.name])
            outcome = judge.judge(catalog.Task("neg", "float32"))
            outcome.name = task.name
            return outcome

        known = report.read_known_failures()
        assert {name for name, _ in known} <= {*catalog.OPERATORS, *catalog.MODULES}
        known |= {(fault, "float32"): "planted" for fault in (*FAULTS, "hang")}
        sample = random.Random(0).sample(catalog.all_tasks(), 40)
        faults = [catalog.Task(fault, "float32") for fault in FAULTS]

        workers._CONTEXT = workers.multiprocessing.get_context("fork")
        found = list(workers.run_tasks(sample + faults, 1, 200, 200, 2, run))
        found += workers.run_tasks([catalog.Task("hang", "float32")], 1, 1, 200, 2, run)
        print(json.dumps([[o.name, o.status, o.trials, report.surprise(o, known)] for o in found]))
    """
    return [Result(*row) for row in json.loads(run_python(source, prelude=""))]


@pytest.fixture
def planted(results):
    return {result.name: result for result in results[40:]}


def test_a_seeded_sample_conforms(results):
    assert [result for result in results[:40] if result.surprise] == []
    assert sum(result.trials for result in results[:40]) > 100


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
    assert planted[fault].status == status


def test_only_an_exception_can_be_a_known_failure(planted):
    assert [fault for fault, result in planted.items() if result.surprise is None] == ["error"]
    assert "passes now" in planted["none"].surprise
