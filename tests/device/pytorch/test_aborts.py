"""PyTorch calls some operators where an exception would end the process."""

import pytest
import torch
from oracle import check
from processes import run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*nested tensors is in prototype")


def test_no_layout_ends_the_process_in_either_pass():
    source = """
        import warnings
        import torch.nn.functional as F
        warnings.simplefilter("ignore")

        def nested(x, **options):
            return torch.nested.as_nested_tensor([x[:1], x], **options)

        class Fails(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, gradient: gradient.no_such_method())

        index = torch.tensor([0, 1], device="keel")
        makers = [
            nested,
            lambda x: nested(x, layout=torch.jagged),
            lambda x: torch.nested.nested_tensor([x[:1], x], requires_grad=True),
            lambda x: torch.nested.nested_tensor([x.cpu()], requires_grad=True).to("keel"),
            lambda x: x.to_sparse(),
            lambda x: x.to_sparse_csr(),
            lambda x: x.cpu().to_sparse().to("keel"),
            lambda x: F.embedding(index, x, sparse=True),
            lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        ]
        uses = [lambda t: t, torch.relu, torch.clone, Fails.apply, lambda t: t * t + t, repr]
        outcomes = []
        for make in makers:
            for use in uses:
                try:
                    result = use(make(torch.ones(2, 3, device="keel", requires_grad=True)))
                    result.backward(result.detach())
                    outcomes.append(True)
                except Exception:
                    outcomes.append(False)
        print(len(outcomes), outcomes[0], torch.ones(3, device="keel").sum().item())
    """
    assert run_python(source) == "54 True 3.0"


def test_gradients_pass_through_a_nested_tensor():
    def padded(*rows):
        nested = torch.nested.as_nested_tensor(list(rows))
        return (nested + nested.clone()).to_padded_tensor(0.0)

    check(padded, *(torch.randn(length, 3, requires_grad=True) for length in (2, 4)))
