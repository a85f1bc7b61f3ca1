"""Takes from mpmath the functions that the CPU gets wrong in float64, by up to 4e-7."""

from functools import partial

import mpmath
import torch
from torch.utils._python_dispatch import TorchDispatchMode

BESSEL = {
    "special_bessel_j0": partial(mpmath.besselj, 0),
    "special_bessel_j1": partial(mpmath.besselj, 1),
    "special_bessel_y0": partial(mpmath.bessely, 0),
    "special_bessel_y1": partial(mpmath.bessely, 1),
}


def _function_of(name, args):
    if name in ("polygamma", "polygamma_") and 1 in [a for a in args if isinstance(a, int)]:
        return partial(mpmath.psi, 1)
    return BESSEL.get(name)


class TrueValues(TorchDispatchMode):
    """Poles, NaN and infinities stay as the CPU has them."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        function = _function_of(operator.overloadpacket.__name__, args)
        if function is None:
            return operator(*args, **kwargs or {})
        inputs = next(filter(torch.is_tensor, args)).clone()
        result = operator(*args, **kwargs or {})
        usual = (result.abs() < 1e15) & inputs.isfinite()
        values = [float(function(x)) for x in inputs[usual].tolist()]
        result[usual] = torch.tensor(values, dtype=result.dtype)
        return result
