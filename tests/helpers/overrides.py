"""Forces choices that depend on the device, on large shapes or on timing."""

import contextlib

from torch_keel import _C


@contextlib.contextmanager
def tuned(**values):
    """tile_m=64 sets the parameter tile.m."""
    names = {name.replace("_", ".", 1): value for name, value in values.items()}
    try:
        for name, value in names.items():
            _C.set_tuned(name, value)
        yield
    finally:
        for name in names:
            _C.set_tuned(name, None)


def tiles(shape=None, **values):
    """Use tiles however small the product is, with this TileShape and these `tile.*` parameters."""
    if shape:
        values |= dict(zip(("m", "n", "k", "part_m", "part_n", "stages"), shape, strict=True))
    return tuned(matmul_most_dot_terms=0, **{f"tile_{name}": v for name, v in values.items()})
