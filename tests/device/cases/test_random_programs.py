import programs
import pytest
import torch

MOSTLY_ALIASING = ("views", "views", "in_place", "in_place", "frees", "host")


def check_program(seed, **options):
    program = programs.generate(seed, **options)
    programs.assert_same(programs.run(program, "keel"), programs.run(program, "cpu"), program)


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


def test_rounding_programs_repeat_to_the_bit():
    features = ("rounding", "pointwise", "views", "reductions")
    program = programs.generate(3, length=20, features=features, dtypes=("float32",))
    stepwise = programs.run(program, "keel", after_step=lambda _: torch.keel.synchronize())
    programs.assert_same(programs.run(program, "keel"), stepwise, program)
