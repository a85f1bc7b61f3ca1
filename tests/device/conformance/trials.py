"""Turns an entry's samples into trials: calls that can be run on either device."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from conformance.attention import with_fused_gradients
from conformance.catalog import MODULES, OPERATORS, ModuleErrorEnum
from conformance.placement import Placement, map_arguments, seed_generators, tensors_in, with_gaps

# Which of several equal elements these pick is not specified.
_PICKS_AMONG_TIES = {"topk", "kthvalue", "median", "nanmedian", "mode", "sort", "argsort", "msort"}
# The signs of their vectors are free, and so is a basis for what the matrix leaves out.
_CHOOSES_VECTORS = {"linalg.eigh", "linalg.svd", "svd", "svd_lowrank", "pca_lowrank"}
# Their samples may divide by the smallest normal number. Gradients then overflow, and whether a sum
# of them is infinite or NaN depends on its order.
_OVERFLOWS_BACKWARD = {"fmod", "remainder", "__rmod__"}
ATTENTION = "nn.functional.scaled_dot_product_attention"
# The CPU's kernel misreads concatenated targets that have a stride.
_NEEDS_DENSE_INTEGERS = {"nn.functional.ctc_loss", "nn.CTCLoss"}


@dataclass
class Trial:
    label: str
    run: Callable[[Placement], object]
    raises: bool = False
    # Tried if `run` fails, where more than one result is right.
    second_chance: Callable[[Placement], object] | None = None
    # If `run` fails and this passes, the trial has still failed, but only by its rounding.
    explanation: Callable[[Placement], object] | None = None


def _gradients(result, arguments, device):
    outputs = [t for t in tensors_in(result) if t.requires_grad and t.layout == torch.strided]
    leaves = [t for t in tensors_in(arguments) if t.requires_grad]
    if not outputs or not leaves:
        return []
    # Eighths are exact in every dtype, so the float64 run sees the same upstream gradient.
    rng = torch.Generator().manual_seed(2)

    def eighths(output):
        parts = [torch.randint(-8, 9, output.shape, generator=rng) / 8]
        if output.is_complex():
            parts.append(1j * torch.randint(-8, 9, output.shape, generator=rng) / 8)
        return sum(parts).to(output.dtype).to(output.device)

    upstream = [eighths(output) for output in outputs]
    found = torch.autograd.grad(outputs, leaves, upstream, allow_unused=True)
    return [
        torch.zeros(leaf.shape, dtype=leaf.dtype).to(device) if gradient is None else gradient
        for gradient, leaf in zip(found, leaves, strict=True)
    ]


def _gapped(tree, name=None):
    def spread(leaf):
        if not torch.is_tensor(leaf):
            return leaf
        stays = name in _NEEDS_DENSE_INTEGERS and not leaf.is_floating_point()
        return leaf if stays else with_gaps(leaf)

    return map_arguments(spread, tree)


def _detached(tree):
    return map_arguments(lambda leaf: leaf.detach() if torch.is_tensor(leaf) else leaf, tree)


def _place(op, call, place):
    args, kwargs = call
    if op.name == "tensor_split":  # takes its indices on the CPU
        return (place(args[0]), *args[1:]), kwargs
    if op.is_factory_function and not tensors_in(args):  # some samples name no device
        kwargs = kwargs | {"device": "cpu"}
    return place(args), place.keywords(kwargs)


def _forward(op, call, place):
    args, kwargs = _place(op, _detached(call), place)
    return op(*args, **kwargs)


def _with_arguments(op, call, place):
    """Also returns the arguments, which the operator may or may not be meant to change."""
    args, kwargs = _place(op, _detached(call), place)
    result = op(*args, **kwargs)
    return result, [t.to(place.device) for t in tensors_in((args, kwargs))]


def _backward(op, call, select, place):
    args, kwargs = _place(op, call, place)
    return _gradients(select(op(*args, **kwargs)), (args, kwargs), place.device)


def _whole(tensor):
    """The tensor's storage, gaps included."""
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    return tensor.as_strided((count,), (1,), 0)


def _in_place(op, call, place):
    args, kwargs = _place(op, _detached(call), place)
    result = op.inplace_variant(*args, **kwargs)
    return result is args[0], args[0], _whole(args[0])


def _write_out(op, call, place, via_dense):
    state = torch.get_rng_state()
    shapes = _forward(op, call, Placement("cpu"))
    torch.set_rng_state(state)
    shapes = tuple(shapes) if isinstance(shapes, (tuple, list)) else shapes
    dense = map_arguments(lambda t: torch.ones(t.shape, dtype=t.dtype), shapes)
    out = place(_gapped(dense))
    written = place(dense) if via_dense else out
    args, kwargs = _place(op, _detached(call), place)
    op(*args, **kwargs, out=written)
    if via_dense:
        for target, values in zip(tensors_in(out), tensors_in(written), strict=True):
            target.copy_(values)
    return out


def _into_out(op, call, place, trust_cpu=False):
    """Some CPU kernels take any `out` to be dense, and write past it, so they get one that is.
    But some composite operators, such as matmul, mishandle a strided `out` on every device."""
    out = _write_out(op, call, place, via_dense=place.device == "cpu" and not trust_cpu)
    return [_whole(t) if t.numel() else t for t in tensors_in(out)]


def _selected_values(op, call, run, place):
    """The results of `run`, with indices replaced by the values that they select."""
    args, kwargs = call
    position = 2 if op.name in ("topk", "kthvalue") else 1
    dim = args[position] if len(args) > position else kwargs.get("dim", -1)
    source = Placement("cpu", place.exact)(args[0].detach())
    *values, indices = (t.cpu() for t in tensors_in(run(place))[: 1 if op.name == "argsort" else 2])
    kept = indices if indices.dim() == source.dim() else indices.unsqueeze(dim)
    values.append(source.gather(dim, kept).view(indices.shape))
    if op.name == "topk" and len(args) > 4 and not args[4]:  # unsorted
        values = [each.sort(dim).values for each in values]
    repeats = kept.sort(dim).values.diff(dim=dim).eq(0).any()
    return [each.to(place.device) for each in (*values, repeats)]


def _without_signs(op, run, place):
    """The values, the matrix that the factors make, and whether the vectors are orthonormal."""
    results = [t.cpu() for t in tensors_in(run(place))]
    if op.name == "linalg.eigh":
        values, left = results[:2]
        right = left
    else:
        left, values, right = results[:3]
        right = right.mH if op.name == "linalg.svd" else right
    kept = slice(values.shape[-1])
    matrix = (left[..., kept] * values.unsqueeze(-2)) @ right[..., kept].mH
    return [each.to(place.device) for each in (values, matrix, left.mH @ left, right.mH @ right)]


def _sorted_gradients(run, place):
    return [gradient.cpu().flatten().sort().values.to(place.device) for gradient in run(place)]


def _overflows_as_nan(run, place):
    return [gradient.where(gradient.isfinite(), torch.nan) for gradient in run(place)]


def _against_fused_attention(op, call, select, place):
    if place.device == "cpu" and not place.exact:
        op = copy.copy(op)
        op.op = with_fused_gradients
    return _backward(op, call, select, place)


def _against_dense_inputs(op, call, run, select, place):
    """The CPU's kernels for dense and for strided inputs may round in different places."""
    return _backward(op, call, select, place) if place.device == "cpu" else run(place)


def _explanation(op, call, form, run):
    if "backward" in form and op.name in _OVERFLOWS_BACKWARD:
        return partial(_overflows_as_nan, run)
    if "backward" in form and op.name == ATTENTION and not call[1].get("dropout_p"):
        return partial(_against_fused_attention, *run.args)
    if form == "strided backward":
        return partial(_against_dense_inputs, op, call, run, run.args[-1])
    return None


def _second_chance(op, call, form, run):
    if op.name in _CHOOSES_VECTORS and "backward" not in form:
        run = partial(_write_out, op, call, via_dense=False) if form == "out=" else run
        return partial(_without_signs, op, run)
    if op.name not in _PICKS_AMONG_TIES or call[1].get("stable"):
        return partial(run, trust_cpu=True) if form == "out=" else None
    if "backward" in form:
        return partial(_sorted_gradients, run)
    if form == "out=":
        run = partial(_write_out, op, call, via_dense=False)
    return partial(_selected_values, op, call, run)


def _choose(samples, most):
    numbered = list(enumerate(samples))
    if most is None or len(numbered) <= most:
        return numbered
    return sorted(random.Random(0).sample(numbered, most), key=lambda pair: pair[0])


def _call_of(sample):
    return (sample.input, *sample.args), dict(sample.kwargs)


def _summary(call):
    def brief(leaf):
        return f"{str(leaf.dtype)[6:]}{list(leaf.shape)}" if torch.is_tensor(leaf) else leaf

    return str(map_arguments(brief, call))[:200]


def _operator_trials(op, dtype, most):
    trains = dtype.to_real().is_floating_point and dtype in op.supported_backward_dtypes("cpu")
    samples = op.sample_inputs("cpu", dtype, requires_grad=trains, set_seed=False)
    for number, sample in _choose(samples, most):
        call = _call_of(sample)
        gapped = _gapped(call, op.name)
        forms = {
            "forward": partial(_forward, op, call),
            "strided": partial(_with_arguments, op, gapped),
        }
        if trains:
            select = sample.output_process_fn_grad
            forms["backward"] = partial(_backward, op, call, select)
            forms["strided backward"] = partial(_backward, op, gapped, select)
        if op.inplace_variant is not None and not sample.broadcasts_input:
            forms["in place"] = partial(_in_place, op, gapped)
        if op.supports_out and "out" not in sample.kwargs:
            forms["out="] = partial(_into_out, op, call)
        summary = _summary(call)
        for form, run in forms.items():
            label = f"sample {number} {form} {summary}"
            others = (other(op, call, form, run) for other in (_second_chance, _explanation))
            yield Trial(label, run, False, *others)
    if dtype == torch.float32 and op.error_inputs_func is not None:
        for number, error in enumerate(op.error_inputs("cpu", set_seed=False)):
            call = _call_of(error.sample_input)
            yield Trial(f"error {number} {_summary(call)}", partial(_forward, op, call), True)


def _train_step(module, call, place):
    module = copy.deepcopy(module).to(place.device)
    if place.exact:
        module.double()
    args, kwargs = place(call)
    result = module(*args, **kwargs)
    gradients = _gradients(result, (args, kwargs, list(module.parameters())), place.device)
    return tensors_in(result), gradients, list(module.buffers())


def _build(info, inputs, dtype):
    built = info.module_cls(*inputs.constructor_input.args, **inputs.constructor_input.kwargs)
    return built.to(dtype), (inputs.forward_input.args, inputs.forward_input.kwargs)


def _module_trials(info, dtype, most):
    for training in (True, False) if info.train_and_eval_differ else (True,):
        options = {"device": "cpu", "dtype": dtype, "requires_grad": True, "training": training}
        for number, inputs in _choose(info.module_inputs_func(info, **options), most):
            if inputs.forward_input is None:
                continue
            module, call = _build(info, inputs, dtype)
            module.train(training)
            if info.is_lazy:
                module(*call[0], **call[1])
            label = f"sample {number} {inputs.desc} training={training} {_summary(call)}"
            yield Trial(label, partial(_train_step, module, call))
            yield Trial(f"strided {label}", partial(_train_step, module, _gapped(call, info.name)))
    if dtype == torch.float32 and info.module_error_inputs_func is not None:
        for number, error in enumerate(info.module_error_inputs_func(info, **options)):
            if error.error_on == ModuleErrorEnum.FORWARD_ERROR:
                module, call = _build(info, error.module_error_input, dtype)
                yield Trial(f"error {number}", partial(_train_step, module, call), True)


def trials_of(task, most_samples=None):
    seed_generators(0)
    dtype = getattr(torch, task.dtype)
    if task.name in MODULES:
        return list(_module_trials(MODULES[task.name], dtype, most_samples))
    return list(_operator_trials(OPERATORS[task.name], dtype, most_samples))
