from pytest_minimize.guard.audit import Verb
from pytest_minimize.guard.rules import Effect, Footprint


def wrote(name):
    return Effect(Verb.WRITE, f"/project/scratch-{name}")


def test_part_of_a_uuid_that_was_all_digits_twice_may_have_letters():
    footprint = Footprint()
    for name in ("0a1b2c3d-4123", "9f8e7d6c-4987"):
        footprint.learn(Footprint({wrote(name)}))
    assert footprint.allows(wrote("5a5b5c5d-4abc"))
    assert not footprint.allows(wrote("5a5b5c5d-keep"))
