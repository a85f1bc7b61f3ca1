"""Seeded random programs of views, in-place writes, aliasing, casts, reductions, frees and copies.

A program is a list of Python statements, so a failure prints as a script. Its values are small
integers, which every dtype holds and adds exactly: any two devices must agree to the bit. The
exceptions are the features "rounding", "rows" and "special", for comparing Keel with itself under
other settings.
"""

import math
import random

import torch

EXACT_FEATURES = ("views", "pointwise", "in_place", "casts", "reductions", "frees", "host")
DTYPES = ("float32", "float32", "float16", "bfloat16", "int64", "int32", "uint8", "bool")
LARGEST = 100
# With denormals, and the ends of the ranges of fp16 and fp32.
SPECIAL_VALUES = (
    *(0.0, -0.0, 1.0, -1.0, 2.5, math.inf, -math.inf, math.nan),
    *(1e-39, -1e-39, 6e-8, 1.2e-38, 65520.0, 3e38, -3e38),
)


def new_scope(device):
    def integers(seed, *shape):
        return torch.randint(4, shape, generator=torch.Generator().manual_seed(seed))

    def specials(seed, *shape):
        generator = torch.Generator().manual_seed(seed)
        return torch.tensor(SPECIAL_VALUES)[
            torch.randint(len(SPECIAL_VALUES), shape, generator=generator)
        ]

    names = {"integers": integers, "specials": specials}
    return {"torch": torch, "device": device, "seen": [], **names}


def _tensors(scope):
    return {name: value for name, value in scope.items() if torch.is_tensor(value)}


def run(program, device, after_step=None):
    """Return, on the CPU, what the program read back and then the tensors that it left."""
    scope = new_scope(device)
    for number, statement in enumerate(program):
        exec(statement, scope)
        if after_step is not None:
            after_step(number)
    return scope["seen"] + [tensor.cpu() for tensor in _tensors(scope).values()]


def run_stepwise(program):
    """On Keel, with a wait after every statement, which leaves nothing to fuse across."""
    return run(program, "keel", after_step=lambda _: torch.keel.synchronize())


def _elements(tensor):
    """Where each element lies in the storage."""
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
    return torch.arange(count).as_strided(*layout).contiguous()


def _conflicts(target, source):
    """Whether writing `target` could change `source` before it is read."""
    if target.untyped_storage().data_ptr() != source.untyped_storage().data_ptr():
        return False
    written, read = _elements(target), _elements(source)
    return not torch.equal(written, read) and bool(torch.isin(read, written).any())


class _Writer:
    """Proposes statements, and keeps those that work on the CPU and stay in range."""

    def __init__(self, seed, dtypes, bounded):
        self.rng = random.Random(seed)
        self.bounded = bounded
        self.dtypes = dtypes
        self.scope = new_scope("cpu")
        self.program = []

    def accept(self, statement):
        before = _tensors(self.scope)
        storages = [(t.untyped_storage(), t.untyped_storage().clone()) for t in before.values()]
        try:
            exec(statement, self.scope)
            after = _tensors(self.scope).values()
            if all(t.numel() < 5000 and self.in_range(t) for t in after):
                self.program.append(statement)
                return
        except (RuntimeError, IndexError, ValueError):
            pass
        for name in _tensors(self.scope).keys() - before.keys():
            del self.scope[name]
        for storage, saved in storages:
            storage.copy_(saved)

    def in_range(self, tensor):
        return not self.bounded or (tensor.double().abs() <= LARGEST).all()

    def define(self, expression):
        return f"t{len(self.program)} = {expression}"

    def pick(self):
        """Recent tensors are likelier, which makes chains."""
        names = list(_tensors(self.scope))
        name = self.rng.choice(names[-2:] if self.rng.random() < 0.5 else names)
        return name, self.scope[name]

    def dim(self, tensor):
        return self.rng.randrange(max(tensor.dim(), 1))

    def fresh(self, shape):
        values = f"integers({self.rng.randrange(1000)}, *{list(shape)})"
        return f"{values}.to(torch.{self.rng.choice(self.dtypes)})"

    def partner(self, tensor, written=False):
        """Something that broadcasts to `tensor`, an alias of it if there is one."""
        found = [
            f"{name}.clone()" if written and _conflicts(tensor, other) else name
            for name, other in _tensors(self.scope).items()
            if other.dim() <= tensor.dim()
            and all(
                a in (1, b) for a, b in zip(other.shape[::-1], tensor.shape[::-1], strict=False)
            )
        ]
        return self.rng.choice([*found, f"{self.fresh(tensor.shape)}.to(device)"])

    def create(self):
        shape = self.rng.choices((1, 2, 3, 4, 4, 8, 8, 17), k=self.rng.randint(1, 3))
        return self.define(f"{self.fresh(shape)}.to(device)")

    def views(self):
        name, tensor = self.pick()
        dim, other = self.dim(tensor), self.dim(tensor)
        size = tensor.shape[dim] if tensor.dim() else 1
        cut = f"{self.rng.randint(0, size // 2)}:{self.rng.randint(size // 2, size + 1)}"
        choices = (
            f"[{':, ' * dim}{cut}:{self.rng.randint(1, 3)}]",
            f"[{':, ' * dim}{self.rng.randint(0, 1)}::2]",
            f".select({dim}, {self.rng.randrange(max(size, 1))})",
            f".transpose({dim}, {other})",
            f".diagonal(0, {dim}, {other})",
            f".unfold({dim}, 2, {self.rng.randint(1, 3)})",
            f".unsqueeze({dim})",
            f".expand(2, *{list(tensor.shape)})",
            ".view(-1)",
            ".view(2, -1)",
        )
        return self.define(name + self.rng.choice(choices))

    def pointwise(self):
        name, tensor = self.pick()
        other = self.partner(tensor)
        choices = (
            *(f"{name} {operator} {other}" for operator in ("+", "-", "*", ">")),
            f"torch.maximum({name}, {other})",
            f"torch.where({name} > 1, {name}, {other})",
            f"torch.stack([{name}, {other}], {self.dim(tensor)})",
            f"{name} * 2 - 3",
            f"{name}.clone()",
            f"{name}.contiguous()",
        )
        return self.define(self.rng.choice(choices))

    def in_place(self):
        name, tensor = self.pick()
        if len(_elements(tensor).unique()) != tensor.numel():
            return self.views()
        other = self.partner(tensor, written=True)
        choices = (
            *(f"{name}.{method}({other})" for method in ("add_", "sub_", "mul_", "copy_")),
            f"{name}.masked_fill_({other} > 1, 1)",
            f"torch.add({other}, 1, out={name})" if self.same_shape(other, tensor) else "pass",
            f"{name}.fill_({self.rng.randint(0, 3)})",
            f"{name}.clamp_(0, 2)",
            f"{name}.neg_()",
        )
        return self.rng.choice(choices)

    def same_shape(self, expression, tensor):
        return eval(expression, self.scope).shape == tensor.shape

    def casts(self):
        name, _ = self.pick()
        dtype = self.rng.choice(self.dtypes)
        return self.define(f"{name}{'.clamp(min=0)' if dtype == 'uint8' else ''}.to(torch.{dtype})")

    def reductions(self):
        name, tensor = self.pick()
        method = self.rng.choice(("sum", "sum", "amax", "amin", "argmax", "any", "cumsum"))
        dim = "" if method != "cumsum" and self.rng.random() < 0.3 else self.dim(tensor)
        return self.define(f"{name}.{method}({dim})")

    def frees(self):
        return f"del {self.pick()[0]}"

    def host(self):
        name, tensor = self.pick()
        choices = [
            f"seen.append({name}.to('cpu', copy=True))",
            f"seen.append({name}.to('cpu', torch.float64, copy=True))",
            f"seen.append(torch.tensor({name}.reshape(-1)[-1].item()))",
            self.define(f"{name}.cpu().clone().to(device, non_blocking=True)"),
        ]
        if len(_elements(tensor).unique()) == tensor.numel():
            choices.append(f"{name}.copy_({self.fresh(tensor.shape)}, non_blocking=True)")
        return self.rng.choice(choices)

    def rounding(self):
        name, _ = self.pick()
        choices = (f"{name} * 0.37 + 0.1", f"{name} / 3", f"{name}.sigmoid()", f"{name}.sin()")
        return self.define(self.rng.choice(choices))

    def special(self):
        """Special values, and the operators that make them or tell them apart."""
        name, tensor = self.pick()
        values = f"specials({self.rng.randrange(1000)}, *{list(tensor.shape)})"
        values += f".to(torch.{self.rng.choice(('float32', 'bfloat16', 'float16'))}).to(device)"
        other = self.rng.choice((self.partner(tensor), values))
        choices = (
            *(f"{name} {operator} {other}" for operator in ("/", "*", "+", "==")),
            f"{other} / {name}.long().isnan()",
            f"({name} != {name}) / {other}",
            f"{other}.bfloat16().logical_not()",
            f"torch.minimum({name}, {other})",
            f"({name} * -0.0).reciprocal()",
            f"{other}.sqrt()",
            f"{other}.relu()",
        )
        return self.define(self.rng.choice(choices))

    def rows(self):
        """Reductions and products, with the pointwise work around them that can run inside."""
        name, tensor = self.pick()
        other = self.partner(tensor)
        dim = -1 if self.rng.random() < 0.7 else self.dim(tensor)
        weights = (
            f"{self.fresh((*tensor.shape[-1:], self.rng.choice((3, 8))))}.to(device, {name}.dtype)"
        )
        choices = [
            self.define(f"({name} * {other}).mean({dim}, keepdim=True)"),
            self.define(f"{name} * ({name}.square().mean({dim}, keepdim=True) + 1).rsqrt()"),
            self.define(f"{other} - {name}.amax({dim}, keepdim=True)"),
            self.define(f"{name}.softmax({dim})"),
            self.define(f"{name} @ {weights}"),
        ]
        if len(_elements(tensor).unique()) == tensor.numel():
            choices.append(f"{name}.sub_({name}.mean({dim}, keepdim=True))")
        return self.rng.choice(choices)


def generate(seed, length=40, features=EXACT_FEATURES, dtypes=DTYPES):
    """A program of `length` statements. A feature named twice is twice as likely."""
    writer = _Writer(seed, dtypes, bounded="special" not in features)
    while len(writer.program) < length:
        starved = len(_tensors(writer.scope)) < 3 or writer.rng.random() < 0.05
        statement = getattr(writer, "create" if starved else writer.rng.choice(features))()
        if statement != "pass":
            writer.accept(statement)
    return writer.program


def assert_same(got, want, program, signed_zeros=True):
    """Any NaN equals any other."""
    script = "\n".join(program)
    for number, (actual, expected) in enumerate(zip(got, want, strict=True)):
        torch.testing.assert_close(
            actual,
            expected,
            rtol=0,
            atol=0,
            equal_nan=True,
            msg=lambda m, n=number: f"result {n}: {m}\n{script}",
        )
        if signed_zeros and expected.is_floating_point():
            same = (actual.signbit() == expected.signbit())[expected == 0]
            assert same.all(), f"result {number}: the sign of a zero differs\n{script}"
