"""The formats, against TensorFlow's recorded files, and safetensors and NumPy themselves."""

import json
import pickle
import shutil
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from conftest import SERVER, running_server
from stored.samples import FIXTURES, GRID, STRINGS, assert_same_bits, samples

import tensorwire as tw

THEIRS, OURS = FIXTURES / "tensorflow", FIXTURES / "ours"
OBJECT_KEY = "weight/.ATTRIBUTES/VARIABLE_VALUE"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    roots = ["--storage", tmp_path_factory.getbasetemp(), "--storage", f"{FIXTURES}?shared"]
    with running_server(*roots, "--session-memory-limit", "200M", "--cpu-devices", "2") as process:
        yield process


def tensors(format):
    return {
        name: tw.asarray(value, dtype=tw.bfloat16 if name == "bfloat16" else None)
        for name, value in samples(format).items()
    }


def test_tensorflow_s_dtypes():
    for uri in ["dtypes", "dtypes.index", "dtypes.data-00000-of-00001"]:
        loaded = tw.io.load(THEIRS / uri)
        assert_same_bits(loaded, samples("tensorflow"))
        assert loaded["bfloat16"].dtype is tw.bfloat16


def test_a_bundle_of_ours_has_the_bytes_of_tensorflow_s(tmp_path):
    tw.io.save(tmp_path / "dtypes", tensors("tensorflow"), format="tensorflow")
    data = "dtypes.data-00000-of-00001"
    assert (tmp_path / data).read_bytes() == (THEIRS / data).read_bytes()
    assert_same_bits(tw.io.load(tmp_path / "dtypes"), samples("tensorflow"))


def test_the_reader_and_strings():
    reader = tw.io.CheckpointReader(THEIRS / "strings")
    assert reader.get_variable_to_shape_map() == {"grid": [2, 2], "one": [], "quantised": [2]}
    assert list(reader.get_variable_to_dtype_map().values()) == ["string", "string", tw.int8]
    assert (reader.has_tensor("one"), reader.has_tensor("")) == (True, False)
    assert reader.get_tensor("grid").tolist() == STRINGS.tolist()
    assert reader.get_tensor("one") == b"x"
    assert reader.get_tensor("quantised").tolist() == [-3, 4]


def test_a_load_fails_on_what_it_cannot_read_unless_that_is_left_out(tmp_path):
    with pytest.raises(tw.DTypeError, match='"grid": no tensor holds strings'):
        tw.io.load(THEIRS / "strings")
    assert list(tw.io.load(THEIRS / "strings", exclude=["grid", "one"])) == ["quantised"]
    assert OBJECT_KEY in tw.io.load(THEIRS / "run")
    np.savez(tmp_path / "x.npz", good=[1], records=np.zeros(2, "i4,f4"))
    with zipfile.ZipFile(tmp_path / "x.npz", "a") as archive:
        archive.writestr("notes.txt", "no array")
        archive.writestr("cut.npy", b"\x93NUMPY\1")
    odd = ["records", "notes.txt", "cut"]
    for name in odd:
        with pytest.raises(tw.Error, match=f'tensor "{name}"'):
            tw.io.load(tmp_path / "x.npz", exclude=set(odd) - {name})
    assert list(tw.io.load(tmp_path / "x.npz", exclude=odd)) == ["good"]


def test_a_damaged_shard_spoils_only_its_own_tensors(tmp_path):
    index = tmp_path / "model.safetensors.index.json"
    tw.io.save(index, {name: np.ones(4) for name in "abc"}, shard_bytes=32)
    (tmp_path / "model-00001-of-00003.safetensors").write_bytes(b"")
    (tmp_path / "model-00002-of-00003.safetensors").unlink()
    assert tw.io.load(index, ["c"])["c"].tolist() == [1] * 4
    with pytest.raises(tw.DataLossError, match="00001-of-00003"):
        tw.io.load(index)
    with pytest.raises(tw.NotFoundError, match="00002-of-00003"):
        tw.io.load(index, exclude="a")


def test_a_reader_never_gives_tensors_of_two_saves(tmp_path):
    tw.io.save(tmp_path / "x.npz", {"a": 1, "b": 1})
    reader = tw.io.CheckpointReader(tmp_path / "x.npz")
    tw.io.save(tmp_path / "other.npz", {})
    assert int(reader.get_tensor("a")) == 1
    tw.io.save(tmp_path / "x.npz", {"a": 2, "b": 2})
    with pytest.raises(tw.AbortedError, match="replaced since it was listed"):
        reader.get_tensor("b")


def test_python_numbers_are_saved_exactly(tmp_path):
    numbers = {"rate": 0.1, "huge": 1e300, "phase": 0.1j, "count": 2**62 + 1, "done": True}
    tw.io.save(tmp_path / "x.npz", numbers)
    assert {name: x.tolist() for name, x in tw.io.load(tmp_path / "x.npz").items()} == numbers


def test_safetensors_metadata_both_ways(tmp_path):
    path, notes = tmp_path / "x.safetensors", {"format": "pt", "é": '"\n'}
    safetensors.numpy.save_file({"x": np.ones(1)}, path, metadata=notes)
    assert tw.io.CheckpointReader(path).metadata == notes
    values = {"x": np.ones(1), "y": np.ones(1)}
    tw.io.save(path, values, metadata=notes)
    tw.io.save(tmp_path / "model.safetensors.index.json", values, shard_bytes=8, metadata=notes)
    files = list(tmp_path.glob("*.safetensors"))
    assert [safetensors.safe_open(file, "np").metadata() for file in files] == [notes] * 3
    assert tw.io.CheckpointReader(tmp_path).metadata == notes
    with pytest.raises(tw.InvalidArgumentError, match="only safetensors has metadata"):
        tw.io.save(tmp_path / "x.npz", values, metadata=notes)
    with pytest.raises(tw.DTypeError, match="only strings"):
        tw.io.save(path, values, metadata={"epoch": 3})


@pytest.mark.parametrize("format", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_every_8_bit_float_is_widened(tmp_path, format):
    codes, dtype = np.arange(256, dtype=np.uint8).reshape(8, 32), f"float8_{format}"
    spec = safetensors.TensorSpec(
        dtype=dtype, shape=[8, 32], data_ptr=codes.ctypes.data, data_len=256
    )
    safetensors.serialize_file({"x": spec}, tmp_path / "x.safetensors")
    got = tw.io.load(tmp_path / "x.safetensors")["x"].numpy()
    expected = codes.view(getattr(ml_dtypes, dtype)).astype(np.float32)
    np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def test_partitioned_variables_in_shards():
    expected = {"rows": GRID, "columns": GRID.astype("float16"), "blocks": GRID.astype("int64")}
    assert_same_bits(tw.io.load(THEIRS / "partitioned"), expected)
    with pytest.raises(tw.InvalidArgumentError, match='"rows": its slices hold 1170 of its 1260'):
        tw.io.load(THEIRS / "uncovered")


def test_a_folder_gives_its_latest_even_once_moved(tmp_path):
    assert tw.io.CheckpointReader(THEIRS / "run").get_tensor(OBJECT_KEY).tolist() == [3, -3]
    moved = shutil.copytree(THEIRS / "run", tmp_path / "100% moved")
    edited = '\ufeffmodel_checkpoint_path: "/elsewhere/mod\\303\\250le-2"\r\n'
    (moved / "checkpoint").write_bytes(edited.encode())
    assert tw.io.load(moved, [OBJECT_KEY])[OBJECT_KEY].tolist() == [2, -2]


def test_what_the_first_release_wrote_still_opens():
    reader = tw.io.CheckpointReader(OURS / "bundle")
    assert reader.get_tensor("strings").tolist() == STRINGS.tolist()
    assert_same_bits(tw.io.load(OURS / "bundle", samples("tensorflow")), samples("tensorflow"))
    for uri in [OURS / "one.safetensors", OURS / "model.safetensors.index.json", OURS]:
        assert_same_bits(tw.io.load(uri), samples("safetensors"))
    assert_same_bits(tw.io.load(OURS / "arrays.npz"), samples("npz"))
    assert_same_bits(tw.io.load(OURS / "array.npy"), {"arr_0": samples("npy")["float32"]})
    weight = tw.Variable([0.0, 0.0])
    assert tw.io.CheckpointManager(OURS / "run", {"weight": weight}).restore() == 7
    assert (weight.tolist(), tw.random.get_state().tolist()) == ([1, 2], [5, 0])


def test_safetensors_both_ways(tmp_path):
    path, values = tmp_path / "x.safetensors", samples("safetensors")
    halves = (values.pop("bfloat16").view(np.uint32) >> 16).astype(np.uint16)
    safetensors.numpy.save_file(values, path, metadata={"format": "np"})
    assert_same_bits(tw.io.load(path), values)
    tw.io.save(path, values)
    assert_same_bits(safetensors.numpy.load_file(path), values)

    # NumPy has no bfloat16, so that one goes through the library's raw interface.
    tw.io.save(path, {"x": tensors("safetensors")["bfloat16"]})
    [(_, found)] = safetensors.deserialize(path.read_bytes())
    assert (found["dtype"], bytes(found["data"])) == ("BF16", halves.tobytes())
    spec = safetensors.TensorSpec(
        dtype="bfloat16", shape=[2, 3], data_ptr=halves.ctypes.data, data_len=halves.nbytes
    )
    safetensors.serialize_file({"x": spec}, path)
    assert_same_bits(tw.io.load(path), {"x": samples("safetensors")["bfloat16"]})


def test_shards_are_replaced_and_leave_nothing_behind(tmp_path):
    index = tmp_path / "model.safetensors.index.json"
    for turn, shard_bytes in enumerate([100, 100, 100, 1000]):
        values = {f"w{at}": np.full(10, at + turn, np.float32) for at in range(5)}
        tw.io.save(index, values, shard_bytes=shard_bytes)
        places = json.loads(index.read_text())["weight_map"]
        assert len(set(places.values())) == (3 if shard_bytes == 100 else 1)
        assert {path.name for path in tmp_path.iterdir()} == {index.name, *places.values()}
        found = {x: safetensors.numpy.load_file(tmp_path / shard)[x] for x, shard in places.items()}
        assert_same_bits(found, values)
        assert_same_bits(tw.io.load(tmp_path), values)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("order", "endian"), ["C<", "F<", "C>", "F>"])
def test_numpy_s_archives(tmp_path, monkeypatch, write, order, endian):
    # Above this, Python writes every size and offset as zip64.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100 if order == "F" else 1 << 31)
    values = {**samples("npz"), "grid": GRID}
    write(
        tmp_path / "x.npz",
        **{k: x.astype(x.dtype.newbyteorder(endian), order=order) for k, x in values.items()},
    )
    assert_same_bits(tw.io.load(tmp_path / "x.npz"), values)


def test_numpy_reads_ours_and_we_read_each_version(tmp_path):
    tw.io.save(tmp_path / "x.npz", tensors("npz"))
    with np.load(tmp_path / "x.npz") as archive:
        assert_same_bits(dict(archive), samples("npz"))
    for value in samples("npy").values():
        tw.io.save(tmp_path / "x.npy", value)
        assert_same_bits({"x": np.load(tmp_path / "x.npy")}, {"x": value})
        for version in [(1, 0), (2, 0), (3, 0)]:
            with (tmp_path / "y.npy").open("wb") as file:
                np.lib.format.write_array(file, value, version)
            assert_same_bits(tw.io.load(tmp_path / "y.npy"), {"arr_0": value})


def test_numpy_s_strings_and_odd_bools(tmp_path):
    words = np.array([["é", "bc", ""], ["d", "e", "\U0001f600"]], order="F")
    odd = np.array([0, 1, 7], np.uint8).view(bool)
    np.savez(tmp_path / "x.npz", words=words, raw=np.array(b"a\0b"), odd=odd)
    reader = tw.io.CheckpointReader(tmp_path / "x.npz")
    assert reader.get_tensor("words").tolist() == np.char.encode(words, "utf-8").tolist()
    assert reader.get_tensor("raw") == b"a\0b"
    assert int(tw.sum(tw.astype(reader.get_tensor("odd"), tw.int32))) == 2


def test_tensors_of_several_chunks(tmp_path):
    large = np.random.default_rng(0).random((701, 3, 1301))
    for name, format in [("a", "tensorflow"), ("a.safetensors", None), ("a.npz", None)]:
        tw.io.save(tmp_path / name, {"x": large}, format)
        assert_same_bits(tw.io.load(tmp_path / name), {"x": large})
    np.savez_compressed(tmp_path / "b.npz", x=large.round(1).astype(">f8", order="F"))
    assert_same_bits(tw.io.load(tmp_path / "b.npz"), {"x": large.round(1)})


def test_nests_are_flattened(tmp_path):
    nest = {"a": [tw.Variable([1.0]), {"b": tw.ones(2) + 1}], "step": 3, "__proto__": True}
    tw.io.save(tmp_path / "x.safetensors", nest)
    loaded = {name: x.tolist() for name, x in tw.io.load(tmp_path / "x.safetensors").items()}
    assert loaded == {"a/0": [1], "a/1/b": [2, 2], "step": 3, "__proto__": True}


@pytest.mark.parametrize(
    ("name", "nest", "message"),
    [
        ("x.bin", {"a": 1}, "or give a format"),
        ("x.npy", {"a": 1, "b": 2}, "holds one tensor"),
        ("x.npz", {"a/b": 1, "a": {"b": 2}}, 'two tensors are named "a/b"'),
        ("x.npz", {"../a": 1}, "cannot have that name"),
        ("x.npz", {"__MACOSX": {"a": 1}}, "cannot have that name"),
        ("x.npz", {"a": "text"}, "has no string"),
        ("x.npz", {"a": None}, "'a': asarray: needs numbers"),
        ("x.safetensors", {"a": np.array(1j)}, "has no complex128"),
        ("x.safetensors", {"__metadata__": 1}, "keeps the name"),
    ],
)
def test_saves_that_are_refused(tmp_path, name, nest, message):
    with pytest.raises(tw.InvalidArgumentError, match=message):
        tw.io.save(tmp_path / name, nest)
    assert list(tmp_path.iterdir()) == []


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(tw.ResourceExhaustedError, match="bytes of strings"):
        tw.io.save(tmp_path / "x", {"text": bytes(16 << 20)}, "tensorflow")
    tw.io.save(tmp_path / "x", {"a": 1}, "npz")
    with pytest.raises(tw.FailedPreconditionError, match="a load would find this file"):
        tw.io.save(tmp_path / "x", {"a": 2}, "tensorflow")


def test_a_fault_that_nobody_read_stops_a_save(tmp_path):
    spoiled = tw.take(tw.ones(3), tw.asarray([5]))
    for nest in [{"other": tw.ones(1)}, {"spoiled": spoiled}]:
        with pytest.raises(tw.OutOfRangeError):
            tw.io.save(tmp_path / "x.npz", nest)
    assert list(tmp_path.iterdir()) == []


def test_missing_names_suggest_near_ones():
    with pytest.raises(tw.NotFoundError, match=r'no tensor "flaot32"; did you mean "float32"'):
        tw.io.load(THEIRS / "dtypes", ["flaot32"])
    with pytest.raises(tw.NotFoundError, match=f'did you mean "{OBJECT_KEY}"'):
        tw.io.CheckpointReader(THEIRS / "run").get_tensor("weight")
    with pytest.raises(tw.NotFoundError, match='dtype: it does not exist; did you mean "dtypes"'):
        tw.io.load(THEIRS / "dtype")


def test_damage_names_the_file_and_the_tensor(tmp_path, session):
    tw.io.save(tmp_path / "x", {"good": np.ones(4), "bad": np.ones(4)}, "tensorflow")
    data = tmp_path / "x.data-00000-of-00001"
    whole, held = data.read_bytes(), session.stats().bytes_in_use
    for damaged, problem in [(whole[:-1] + b"!", "its checksum"), (whole[:-1], "it claims 32")]:
        data.write_bytes(damaged)
        with pytest.raises(tw.DataLossError, match=f'{data.name}: tensor "bad": {problem}'):
            tw.io.load(tmp_path / "x")
        assert tw.io.load(tmp_path / "x", ["good"])["good"].tolist() == [1] * 4
    assert session.stats().bytes_in_use == held


def test_pickles_and_pointers_are_named(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    for path in tmp_path.iterdir():
        with pytest.raises(tw.InvalidArgumentError, match="pickle"):
            tw.io.load(path)
    (tmp_path / "x.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(tw.DataLossError, match="Git LFS pointer"):
        tw.io.load(tmp_path / "x.safetensors")


def test_memory_is_charged_before_it_is_taken(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.float32, (1 << 28,))
    with pytest.raises(tw.ResourceExhaustedError, match=r"sparse\.npy.*session-memory-limit"):
        tw.io.load(tmp_path / "sparse.npy")


def test_inspect():
    def inspect(*arguments):
        command = [SERVER, "inspect", *arguments]
        return subprocess.run(command, cwd=THEIRS, capture_output=True, text=True)

    *rows, summary = inspect("partitioned").stdout.splitlines()
    assert rows[0] == "blocks   int64    [70, 6, 3]  9.8k"
    assert summary.endswith("partitioned (tensorflow): 3 tensors, 3,780 values, 17.2k")
    listed = json.loads(inspect("--json", OURS / "array.npy").stdout)["tensors"]
    assert listed == [{"name": "arr_0", "dtype": "float32", "shape": [2, 3]}]
    missing = inspect("nothing.npz")
    assert (missing.returncode, missing.stderr[-18:]) == (1, "it does not exist\n")


def test_a_load_follows_the_device_scope():
    with tw.device("CPU:1"):
        loaded = tw.io.load(THEIRS / "dtypes")
    assert {x.device for x in loaded.values()} == {"/task:0/device:CPU:1"}
    assert_same_bits(loaded, samples("tensorflow"))
