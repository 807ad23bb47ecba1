"""What a manager saves, it restores; and a damaged list of checkpoints locks nothing up."""

import collections
import enum
import random
import shutil

import numpy as np
import pytest
from conftest import running_server
from stored.samples import FIXTURES, Holder

import tensorwire as tw

Point = collections.namedtuple("Point", "x y")
Phase = enum.IntEnum("Phase", "WARM COLD")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server("--storage", tmp_path_factory.getbasetemp()) as process:
        yield process


def restored(folder, state, fresh):
    tw.io.CheckpointManager(folder, {"held": Holder(state)}).save(1)
    holder = Holder(fresh)
    assert tw.io.CheckpointManager(folder, {"held": holder}).restore() == 1
    return holder.state


PLAIN = {
    "epoch": 3,
    "name": "x é\0\ud800",
    "best": None,
    "loss": np.float64(0.1),
    "numbers": [0.1, -0.0, float("inf"), float("nan"), True, 2**63, -(7**300), 0.1 - 2j],
    "bytes": (b"\xff\0", bytearray(b"a")),
    "empty": [{}, [], (), ""],
    "keys": {1: "int", "1": "str", (2, None): "tuple", "a/b": "slash"},
    "others": [
        {3},
        frozenset("a"),
        collections.deque([1], 5),
        Point(1, [2]),
        collections.Counter("aab"),
    ],
    "dicts": [collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1])],
    "arrays": [np.int8([[1, 2]]), np.array(1.5), np.float32(0.1), np.float64(0.1), np.bool_(True)],
    "odd arrays": [np.array(["é", "bc"]), np.datetime64("2020-01-02"), np.array([1], ">i2")],
}


@pytest.mark.parametrize(
    "fresh", [PLAIN, {}, {"epoch": None, "numbers": [], "best": 0.5, "more": 1}]
)
def test_plain_values_come_back_whatever_is_there_now(tmp_path, fresh):
    assert repr(restored(tmp_path, PLAIN, fresh)) == repr(PLAIN)
    assert int(tw.io.load(tmp_path)["held/epoch"]) == 3


def test_classes_are_those_of_the_present_state(tmp_path):
    state = restored(tmp_path, [Point(1, 2), Phase.COLD], [Point(0, 0), Phase.WARM])
    assert (type(state[0]), state[0], state[1] is Phase.COLD) == (Point, (1, 2), True)


def test_tensors_may_have_grown(tmp_path):
    state = {"buffer": tw.ones(3), "list": [tw.Variable(2.0), tw.asarray(3)]}
    got = restored(tmp_path, state, {"buffer": tw.zeros(0), "list": []})
    assert [x.tolist() for x in (got["buffer"], *got["list"])] == [[1, 1, 1], 2, 3]


@pytest.mark.parametrize("bits", ["PCG64", "MT19937", "Philox", "SFC64"])
def test_generators_go_on_where_they_were(tmp_path, bits):
    numpy, python = np.random.Generator(getattr(np.random, bits)(1)), random.Random(1)
    states = restored(tmp_path, [numpy.bit_generator.state, python.getstate()], None)
    expected = numpy.random(), python.random()
    numpy.bit_generator.state = states[0]
    python.setstate(states[1])
    assert (numpy.random(), python.random()) == expected


def test_what_could_not_be_restored_is_not_saved(tmp_path):
    for odd in (object(), np.array([{}]), np.ma.array([1], mask=[True])):
        with pytest.raises(tw.DTypeError, match=r"'0/a/0' is a.*could not be restored"):
            tw.io.CheckpointManager(tmp_path, [Holder({"a": [odd]})]).save(1)
    assert list(tmp_path.iterdir()) == []


def test_one_refusal_undoes_the_other_loads(tmp_path):
    class Updating(Holder):
        def load_state_dict(self, state):
            self.state.update(state)
            if state["n"] < 0:
                raise ValueError("negative")

    tw.io.CheckpointManager(tmp_path, [Holder({"n": 1}), Holder({"n": -1})]).save(1)
    first, second = Updating({"n": 5}), Updating({"n": 6})
    with pytest.raises(ValueError, match="negative"):
        tw.io.CheckpointManager(tmp_path, [first, second]).restore()
    assert (first.state, second.state) == ({"n": 5}, {"n": 6})
    with pytest.raises(tw.NotFoundError, match="no state for 'other'"):
        tw.io.CheckpointManager(tmp_path, {"other": first}).restore()


def test_the_first_release_s_strings_and_longer_lists_are_restored(tmp_path):
    folder = shutil.copytree(FIXTURES / "0.1.0" / "notes", tmp_path / "notes")
    holder = Holder({"epoch": 0, "name": "", "losses": [], "by/id": {7: 0.0}, "unused": []})
    assert tw.io.CheckpointManager(folder, {"held": holder}).restore() == 1
    expected = {"epoch": 3, "name": "é", "losses": [at / 10 for at in range(12)]}
    assert repr(holder.state) == repr({**expected, "by/id": {7: 0.5}, "unused": []})


DAMAGE = {
    "emptied": lambda text: b"",
    "zeroed": lambda text: bytes(len(text)),
    "cut in its first line": lambda text: text[:27],
    "cut in its second line": lambda text: text[:45],
    "given a control character": lambda text: text.replace(b"ckpt", b"ck\1t"),
    "overlong": lambda text: b"x" * (2 << 20),
    "deleted": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_list_is_made_again_from_the_checkpoints(tmp_path, damage):
    weight, path = tw.Variable(0), tmp_path / "checkpoint"
    manager = tw.io.CheckpointManager(tmp_path, {"w": weight}, keep=2)
    for step in (9, 10):
        weight.assign(step)
        manager.save(step)
    tw.io.save(tmp_path / "best-99", {"w": 99}, "tensorflow")
    path.write_bytes(DAMAGE[damage](path.read_bytes())) if DAMAGE[damage] else path.unlink()
    weight.assign(0)
    assert (manager.steps, manager.restore(), int(weight)) == ([9, 10], 10, 10)
    assert int(tw.io.load(tmp_path)["w"]) == 10
    manager.save(11)
    assert manager.steps == [10, 11]
    assert sorted(x.stem for x in tmp_path.glob("*.index")) == ["best-99", "ckpt-10", "ckpt-11"]


def test_a_damaged_list_of_tensorflow_s(tmp_path):
    folder = shutil.copytree(FIXTURES / "tensorflow" / "run", tmp_path / "run")
    (folder / "checkpoint").write_bytes(b"")
    assert tw.io.CheckpointReader(folder).uri.endswith("modèle-3")
    tw.io.save(folder / "other-7", {"w": 1}, "tensorflow")
    with pytest.raises(tw.DataLossError, match="give the prefix"):
        tw.io.load(folder)


def test_all_that_does_not_fit_is_listed_together():
    tw.io.CheckpointManager("unfit", tw.nn.Linear(2, 3, bias=False)).save(1)
    with pytest.raises(tw.NotFoundError, match=r"no tensor 'bias'; tensor 'weight' is .*\[3, 2\]"):
        tw.io.CheckpointManager("unfit", tw.nn.Linear(2, 4)).restore()
