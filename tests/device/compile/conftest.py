import logging

import pytest
import torch


@pytest.fixture(autouse=True)
def routes(caplog):
    """For each graph compiled so far, "traced", "captured" or the reason why it runs as written."""
    torch._dynamo.reset()
    caplog.set_level(logging.INFO, "torch_keel.compiler")

    def route(line):
        return line.partition("since ")[2] or ("captured" if "captured" in line else "traced")

    def read():
        lines = (r.getMessage() for r in caplog.records if r.name == "torch_keel.compiler")
        return [route(line) for line in lines if line.startswith("graph")]

    return read
