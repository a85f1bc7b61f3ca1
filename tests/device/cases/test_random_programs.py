import programs
import pytest
from fusing import fuse_at_first_sight, fused_kernels_of  # noqa: F401
from processes import run_python

MOSTLY_ALIASING = ("views", "views", "in_place", "in_place", "frees", "host")
REALS = ("float32", "bfloat16", "float16")
WITH_SPECIALS = ("special", "special", "pointwise", "rows", "in_place", "views", "casts", "frees")


def check_program(seed, **options):
    """Which of two zeros a maximum takes, and so its sign, is open on the CPU."""
    program = programs.generate(seed, **options)
    want = programs.run(program, "cpu")
    programs.assert_same(programs.run(program, "keel"), want, program, signed_zeros=False)
    assert fused_kernels_of(lambda: programs.run(program, "keel"))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.modes), *range(1, 5)])
def test_programs_give_the_cpus_result(seed):
    check_program(seed)


@pytest.mark.parametrize("seed", [pytest.param(100, marks=pytest.mark.modes), *range(101, 106)])
def test_writes_through_aliases(seed):
    check_program(seed, length=80, features=MOSTLY_ALIASING, dtypes=("float32",))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(1000, 1002))
def test_longer_programs(seed):
    check_program(seed, length=120)


def test_a_seed_names_one_program():
    assert programs.generate(7) == programs.generate(7) != programs.generate(8)


def test_a_lost_write_is_noticed():
    program = ["t0 = integers(0, 4, 4).to(device)", "t1 = t0[1]", "t1.add_(1)"]
    with pytest.raises(AssertionError, match=r"t1\.add_"):
        programs.assert_same(
            programs.run(program[:2], "cpu"), programs.run(program, "cpu"), program
        )


def test_a_wait_after_each_statement_leaves_nothing_to_fuse():
    program = ["t0 = integers(0, 4).to(device)", "t1 = t0 * 2", "t2 = t1 + 1"]
    assert fused_kernels_of(lambda: programs.run(program, "keel"))
    assert not fused_kernels_of(lambda: programs.run_stepwise(program))


@pytest.mark.parametrize(
    ("seed", "features"),
    [
        (3, ("rounding", "pointwise", "views", "reductions")),
        pytest.param(200, WITH_SPECIALS, marks=pytest.mark.modes),
        (201, WITH_SPECIALS),
        *(pytest.param(seed, WITH_SPECIALS, marks=pytest.mark.gpu) for seed in range(202, 208)),
    ],
)
def test_fused_programs_repeat_to_the_bit(seed, features):
    program = programs.generate(seed, features=features, dtypes=REALS)
    programs.assert_same(programs.run(program, "keel"), programs.run_stepwise(program), program)
    assert fused_kernels_of(lambda: programs.run(program, "keel"))


@pytest.mark.parametrize("spill", [0, 1])
def test_special_values_survive_fusion_device_loss_and_a_tight_limit_together(spill):
    """Without spilling, the limit is the program's own peak. With it, the limit is half that."""
    source = f"""
        import programs, warnings
        from fusing import fused_kernels_of
        from torch_keel import _C, testing
        warnings.simplefilter("ignore")
        _C.set_tuned("fusion.at_once", 1)

        def disturb(step):
            if step % 13 == 12:
                testing.lose_device()

        for seed in (200, 201):
            program = programs.generate(seed, features={WITH_SPECIALS}, dtypes={REALS})
            for place in range(0, 40, 5):  # the others are too small to matter to a limit
                program.insert(place, f"large{{place}} = specials({{place}}, 2**17).to(device) / 3")
            torch.keel.set_memory_limit(None)
            torch.keel.reset_peak_memory_stats()
            want = programs.run_stepwise(program)
            torch.keel.empty_cache()
            torch.keel.set_memory_limit(torch.keel.max_memory_allocated() // {1 + spill})
            programs.assert_same(programs.run(program, "keel", disturb), want, program)
            assert fused_kernels_of(lambda: programs.run(program, "keel"))
        stats = torch.keel.stats()
        print(stats["recoveries"], stats["spills"] + stats["compactions"] > 0)
    """
    assert run_python(source, KEEL_SPILL=str(spill)) == "6 True"
