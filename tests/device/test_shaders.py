"""torch.keel.compile_shader."""

import pickle

import pytest
import torch
from oracle import assert_matches
from processes import run_python

AXPY = """
#version 450
layout(local_size_x = 32) in;
layout(binding = 1) readonly buffer X { float x[]; };
layout(std430, binding = 0) buffer Y { float y[]; };
layout(push_constant) uniform Numbers { float a; int shift; } args;

void main() {
  uint i = gl_GlobalInvocationID.x;  /* x[i] in a comment
  is no access */
  y[i] += args.a * x[int(i) + args.shift];
}
"""


@pytest.fixture(scope="module")
def axpy():
    return torch.keel.compile_shader(AXPY, name="axpy")


def ones(*shape, **options):
    return torch.ones(*shape, device="keel", **options)


@pytest.mark.modes
@pytest.mark.parametrize("count", [0, 1, 33, 1000])
def test_runs_in_order_with_the_operators_around_it(axpy, count):
    x = torch.arange(count + 3.0)
    y = ones(count + 2) * 2
    axpy(y[1:-1], (x.keel() + 1)[3:], 0.5, 0)
    assert_matches(y - 2, torch.cat([torch.zeros(1), (x[3:] + 1) / 2, torch.zeros(1)]))


def test_many_launches_merge_and_keep_their_own_numbers(axpy):
    x, rows = ones(5), [ones(5) for _ in range(8)]
    for i, row in enumerate(rows):
        axpy(row, x, i, 0)
    assert torch.stack(rows)[:, 0].tolist() == list(range(1, 9))


def test_a_grid_can_cover_a_part_and_run_in_parts(axpy):
    y = torch.zeros(5000, device="keel")
    torch.keel.synchronize()
    before = torch.keel.stats()["dispatches"]
    pickle.loads(pickle.dumps(axpy))(y, y + 1, 1, 0, threads=4001, group_size=1, flops=2e13)
    assert y.tolist() == [1] * 4001 + [0] * 999
    assert torch.keel.stats()["dispatches"] > before + 2


@pytest.mark.modes
def test_shared_memory_and_two_dimensions():
    transpose = torch.keel.compile_shader("""
        #define SIZE 8
        layout(local_size_x = SIZE, local_size_y = SIZE) in;
        layout(binding = 0) writeonly buffer Out { float data[]; } result;
        layout(binding = 1) readonly buffer In { float data[]; } source;
        layout(binding = 2) uniform Shape { uvec2 shape; };
        shared float tile[SIZE][SIZE + 1];

        void main() {
          uvec2 at = gl_GlobalInvocationID.xy, own = gl_LocalInvocationID.xy;
          if (all(lessThan(at, shape))) tile[own.y][own.x] = source.data[at.y * shape.x + at.x];
          barrier();
          at = gl_WorkGroupID.xy * gl_WorkGroupSize.xy + own.yx;
          if (all(lessThan(at, shape))) result.data[at.x * shape.y + at.y] = tile[own.x][own.y];
        }
    """)
    x, result = torch.randn(11, 19), ones(19, 11)
    transpose(result, x.keel(), (19, 11), threads=(19, 11))
    assert_matches(result, x.t())


def test_types_vectors_atomics_and_nested_indices():
    shader = torch.keel.compile_shader("""
        #version 460
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        buffer A { vec4 sums[]; };
        readonly buffer B { float16_t halves[]; };
        readonly buffer C { uint16_t brains[]; };
        readonly buffer D { uint8_t flags[]; };
        buffer E { int64_t order[]; };
        buffer F { int count[]; };
        uniform N { bool negate; int64_t big; };
        void main() {
          uint i = gl_GlobalInvocationID.x;
          sums[i].y = float(halves[order[i]]) + uintBitsToFloat(uint(brains[i]) << 16);
          if (negate) sums[i] *= -1.0;
          order[i] += big;
          if (uint(flags[i]) != 0) atomicAdd(count[0], sums.length());
        }
    """)
    sums, order, count = ones(3, 4), torch.tensor([2, 0, 1]).keel(), ones(1, dtype=torch.int32)
    values = torch.tensor([1.0, 2.0, 4.0]).keel()
    shader(sums, values.half(), values.bfloat16(), values > 1, order, count, True, -(2**40))
    assert sums.tolist() == [[-1, -total, -1, -1] for total in (5, 3, 6)]
    assert (order + 2**40).tolist() == [2, 0, 1]
    assert count.item() == 7


@pytest.mark.modes
@pytest.mark.parametrize(("threads", "shift"), [(6, 0), (4, -1), (4, 2**31 - 8)])
def test_an_index_out_of_range_raises_and_touches_nothing_else(axpy, threads, shift):
    y = ones(12)
    axpy(y[4:8], ones(4), 1, shift, threads=threads)
    with pytest.raises(IndexError, match=r"compile_shader: index -?\d+ is out of bounds"):
        torch.keel.synchronize()
    assert y[:4].tolist() == y[8:].tolist() == [1] * 4


def test_empty_buffers_and_shared_arrays_are_checked_too():
    shader = torch.keel.compile_shader("""
        buffer X { float x[]; };
        uniform N { uint at; };
        shared float staged[4];
        void main() {
          if (gl_LocalInvocationIndex == 0) { staged[at] = 2.0; x[0] = staged[at]; }
        }
    """)
    x = ones(1)
    shader(x, 3, group_size=128)
    assert x.item() == 2
    for arguments in [(ones(0), 0), (x, 2**20)]:
        shader(*arguments, threads=1, group_size=128)
        with pytest.raises(IndexError):
            torch.keel.synchronize()


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("args.a *", "scale *", 11, "'scale' : undeclared"),
        ("y[i] +=", "x[i] +=", 11, "readonly"),
        ("y[i] +=", "y[i +=", 11, "error"),
        ("float x[]", "mat4 x[]", 4, "'mat4' is not one of"),
        ("float y[];", "float y[]; int n;", 5, "one array"),
        ("uint i =", "vec2 x = vec2(0); uint i =", 9, "hides a buffer"),
        ("#version 450", "#define AT(x, i) x[i]", 2, "hides a buffer"),
        ("#version 450", "#ifdef FAST", 4, "inside #if"),
        ("binding = 0", "binding = 1", 5, "two buffers"),
        ("args.a *", "float(double(args.a) * 3.0lf) *", None, "double"),
        ("void main", "layout(binding = 3) uniform sampler2D image; void main", None, "samplers"),
        ("void main", "shared float vast[1 << 20]; void main", None, "shared memory"),
        ("void main", "void other", None, "main"),
    ],
)
def test_a_compile_error_shows_the_line(old, new, line, problem):
    source = AXPY.replace(old, new)
    with pytest.raises(torch.keel.ShaderError, match=problem) as caught:
        torch.keel.compile_shader(source)
    assert caught.value.lineno == line
    if line is not None:
        assert source.split("\n")[line - 1].strip() in str(caught.value)


def test_bad_arguments(axpy):
    x = ones(4)
    for arguments, options, error, message in [
        ((x, x, 1), {}, TypeError, r"axpy\(float y\[\], float x\[\], .* takes 4"),
        ((x, 1, 1, 0), {}, TypeError, "'x' needs a tensor"),
        ((x, x.half(), 1, 0), {}, TypeError, "needs torch.float32, not torch.float16"),
        ((x, x.cpu(), 1, 0), {}, RuntimeError, "must be on keel:0"),
        ((x[::2], x, 1, 0), {}, ValueError, "contiguous"),
        ((x, x, x, 0), {}, TypeError, "'args.a' cannot take a Tensor"),
        ((x, x, 1, 0.5), {}, TypeError, "cannot take a float"),
        ((x, x, 1, 2**31), {}, ValueError, "cannot hold"),
        ((x, x, 1, 0), {"threads": -1}, ValueError, "threads must lie"),
        ((x, x, 1, 0), {"threads": (1, 1, 1, 1)}, TypeError, "three integers"),
        ((x, x, 1, 0), {"threads": (2**30, 2**30)}, ValueError, "groups"),
        ((x, x, 1, 0), {"group_size": 0}, ValueError, "group_size must lie"),
        ((x, x, 1, 0), {"group_size": (256, 256)}, ValueError, "exceeds"),
    ]:
        with pytest.raises(error, match=message):
            axpy(*arguments, **options)
    assert x.tolist() == [1] * 4


def test_autograd_notices_a_write(axpy):
    result = ones(4, requires_grad=True).exp()
    axpy(result, ones(4), 1, 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_is_captured_and_survives_a_lost_device():
    source = f"""
        from torch_keel import testing
        axpy = torch.keel.compile_shader({AXPY!r})
        y, x = torch.zeros(100, device="keel"), torch.ones(100, device="keel")
        axpy(y, x, 2, 0)
        torch.keel.synchronize()
        testing.lose_device()
        axpy(y, x, 4, 0)
        print(set(y.tolist()), torch.keel.stats()["recoveries"])

        @torch.keel.capture
        def step(x):
            axpy(y, x, 2, 0)
            return y + 1

        results = [step(x * i)[0].item() for i in range(8)]
        print(results == [7 + i * (i + 1) for i in range(8)], torch.keel.stats()["replays"] > 0)
    """
    assert run_python(source).split() == ["{6.0}", "1", "True", "True"]


def test_in_a_custom_operator_with_autograd_and_compile(axpy):
    @torch.library.custom_op("keel_tests::tripled", mutates_args=(), device_types="keel")
    def tripled(x: torch.Tensor) -> torch.Tensor:
        result = x.new_zeros(x.shape)
        axpy(result, x.contiguous(), 3, 0)
        return result

    tripled.register_fake(lambda x: x.new_empty(x.shape))
    tripled.register_autograd(lambda ctx, gradient: tripled(gradient))

    def loss(x):
        return tripled(x.t()).square().sum()

    def directly(x):
        result = x.detach() + 1
        axpy(result, result, 1, 0)
        return result * 2

    for function in (loss, torch.compile(loss, fullgraph=True)):
        x = ones(2, 3, requires_grad=True)
        function(x).backward()
        assert x.grad.tolist() == [[18] * 3] * 2
    assert torch.compile(directly)(x).tolist() == [[8] * 3] * 2
