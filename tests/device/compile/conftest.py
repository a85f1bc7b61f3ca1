import logging

import pytest
import torch


@pytest.fixture(autouse=True)
def routes(caplog):
    """For each graph compiled so far, "traced" or the reason why it runs eagerly."""
    torch._dynamo.reset()
    caplog.set_level(logging.INFO, "torch_keel.compiler")

    def read():
        lines = (r.getMessage() for r in caplog.records if r.name == "torch_keel.compiler")
        graphs = (line for line in lines if line.startswith("graph"))
        return [line.partition("since ")[2] or "traced" for line in graphs]

    return read
