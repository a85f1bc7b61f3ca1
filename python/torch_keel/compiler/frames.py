"""Tells Dynamo to leave a frame alone, at no cost to the call."""

from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy

SKIP_WITH_CALLEES = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
