"""GGUF files, against the format's own package."""

import json
import struct

import gguf
import numpy as np
import pytest
from conftest import running_server
from test_quantize import assert_product, normal

import tensorwire as tw

Type = gguf.GGMLQuantizationType

# Where each block has its float16 numbers. Any other bytes are valid.
HALVES = {"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server("--storage", tmp_path_factory.getbasetemp()) as process:
        yield process


def blocks(name, *shape):
    if name not in HALVES:
        return gguf.quantize(normal(*shape), Type[name])
    random = np.random.default_rng(0)
    raw = random.integers(
        0, 256, (np.prod(shape) // 256, gguf.GGML_QUANT_SIZES[Type[name]][1]), "uint8"
    )
    for at in HALVES[name]:
        raw[:, at : at + 2] = random.normal(0, 3e-4, (len(raw), 1)).astype("float16").view("uint8")
    return raw.reshape(*shape[:-1], -1)


def write(path, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(3)
    writer.add_token_list(["a", "é", '"'])
    for name, (data, type) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=Type[type])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(
    "name", ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", *HALVES]
)
def test_each_type_has_the_values_that_ggml_gives(tmp_path, name):
    stored = {"matrix": blocks(name, 37, 768), "stack": blocks(name, 2, 3, 256)}
    loaded = tw.io.load(write(tmp_path / "m.gguf", {key: (x, name) for key, x in stored.items()}))
    for key, data in stored.items():
        np.testing.assert_array_equal(
            loaded[key].numpy().astype("float32"), gguf.dequantize(data, Type[name])
        )
    matrix, x = loaded["matrix"], normal(1, 768, seed=1)
    assert matrix.dtype == {"F16": tw.float16, "BF16": tw.bfloat16}.get(name, tw.float32)
    if name == "Q6_K":
        spans = x.reshape(-1, 16)
        scales = np.abs(spans).max(-1, keepdims=True) / 127
        expected = (np.round(spans / scales) * scales).reshape(x.shape) @ matrix.numpy().T
        np.testing.assert_allclose(x @ matrix.T, expected, atol=2e-4)
    elif name[0] == "Q":
        assert_product(x @ matrix.T, x, matrix.T)
    np.testing.assert_array_equal(matrix[np.array([36, 2])], matrix.numpy()[[36, 2]])
    np.testing.assert_array_equal(matrix.T[np.array([700, 5])], matrix.numpy().T[[700, 5]])


def test_metadata_is_text_or_json_and_other_types_can_be_left_out(tmp_path):
    tensors = {"odd": (np.zeros((2, 84), "uint8"), "Q2_K"), "w": (blocks("Q8_0", 2, 32), "Q8_0")}
    path = write(tmp_path / "model", tensors)
    reader = tw.io.CheckpointReader(path)
    assert (reader.format, reader.metadata["general.architecture"]) == ("gguf", "llama")
    assert json.loads(reader.metadata["tokenizer.ggml.tokens"]) == ["a", "é", '"']
    assert json.loads(reader.metadata["llama.block_count"]) == 3
    with pytest.raises(NotImplementedError, match='"odd": its dtype, Q2_K, is not supported'):
        tw.io.load(path)
    assert list(tw.io.load(path, exclude=["odd"])) == ["w"]


@pytest.fixture
def small(tmp_path):
    tensors = {name: (blocks("Q4_0", 4, 64), "Q4_0") for name in ["first", "second"]}
    return write(tmp_path / "m.gguf", tensors)


@pytest.mark.parametrize(
    ("after_name", "value", "message"),
    [
        (0, 9, "it claims 9 axes"),
        (4, 48, r"Q4_0's blocks of 32 do not fit the shape \[4, 48\]"),
        (12, 2**31, "it claims .* bytes at .*, but the file ends"),
        (24, 32, 'it overlaps "first"'),
        (24, 161, "its data is not aligned"),
    ],
)
def test_an_inconsistent_tensor_is_named(small, after_name, value, message):
    data = bytearray(small.read_bytes())
    struct.pack_into("<I", data, data.index(b"second") + 6 + after_name, value)
    small.write_bytes(data)
    with pytest.raises(tw.DataLossError, match=f'm.gguf: tensor "second": {message}'):
        tw.io.load(small)


@pytest.mark.slow
def test_a_file_that_is_cut_or_changed_anywhere_fails_cleanly(small):
    data = small.read_bytes()
    for length in range(0, len(data) - 16, 7):
        small.write_bytes(data[:length])
        with pytest.raises(
            tw.DataLossError, match='"second"' if length > len(data) - 160 else "m.gguf"
        ):
            tw.io.load(small)
    for at in range(data.index(b"second") + 38):
        small.write_bytes(data[:at] + b"\xfe" + data[at + 1 :])
        try:
            tw.io.load(small)
        except (tw.DataLossError, tw.ResourceExhaustedError, NotImplementedError) as error:
            assert "m.gguf" in str(error)
