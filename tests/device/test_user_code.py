"""One table says whose code a file holds."""

import json
import os

import numpy
import pytest
import torch
import torch_keel
from torch_keel._user_code import is_frameworks, is_users


@pytest.mark.parametrize(
    "file",
    [__file__, "<stdin>", "<string>", "/home/my-packages/train.py", os.fsdecode(b"/home/\xff.py")],
)
def test_the_users(file):
    assert is_users(file)
    assert not is_frameworks(file)


@pytest.mark.parametrize(
    "file",
    [*(m.__file__ for m in (json, numpy, torch, torch_keel)), "<frozen os>", "<eval_with_key>.3"],
)
def test_the_frameworks(file):
    assert is_frameworks(file)
    assert not is_users(file)


def test_a_package_is_neither():
    assert not is_users(pytest.__file__)
    assert not is_frameworks(pytest.__file__)
