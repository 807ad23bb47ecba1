"""Needs TensorFlow. `check` and `keep` also need `tensorwire` on PATH.

`record` has TensorFlow write fixtures/datasets/tensorflow. `check` has it read what this release
writes and what fixtures/datasets/ours keeps, and tries large datasets both ways. `keep` writes
fixtures/datasets/ours, which must not change once it is released.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from elements import COMPRESSIONS, FIXTURES, assert_same, every_dtype, nested, rows_of

import tensorwire as tw

Dataset = tf.data.Dataset


def their_dtypes():
    columns = {name: tf.constant(values) for name, values in every_dtype().items()}
    return columns | {"bfloat16": tf.cast(columns["bfloat16"], tf.bfloat16)}


def our_dtypes():
    return {name: tw.asarray(values, dtype=name) for name, values in every_dtype().items()}


def rewrite_records(folder, change, options=None):
    [path] = map(str, Path(folder).glob("*/*/*.snapshot"))
    records = [record.numpy() for record in tf.data.TFRecordDataset(path)]
    with tf.io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(change(record))


def with_typed_fields(record):
    dtype = tf.as_dtype(tf.make_tensor_proto(0).FromString(record).dtype)
    tensor = tf.io.parse_tensor(record, dtype)
    # A tensor of one element is the one kind that TensorFlow's Python puts in a typed field.
    proto = tf.make_tensor_proto(tensor[0].numpy())
    if tensor[0].numpy().tobytes() != tensor[1].numpy().tobytes():
        proto.MergeFrom(tf.make_tensor_proto(tensor[1].numpy()))
    proto.tensor_shape.CopyFrom(tensor.shape.as_proto())
    assert not proto.tensor_content
    return proto.SerializeToString()


def record():
    folder = FIXTURES / "tensorflow"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.chdir(folder)
    for name, compression in COMPRESSIONS.items():
        Dataset.from_tensor_slices(their_dtypes()).save(name, compression)
    Dataset.from_tensor_slices(their_dtypes()).save("zlib", "ZLIB")
    Dataset.from_tensor_slices(their_dtypes()).save("typed")
    rewrite_records("typed", with_typed_fields)
    typed = Dataset.load("typed").as_numpy_iterator()
    assert_same(list(typed), rows_of(every_dtype(), 3))

    Dataset.from_tensor_slices(nested()).save("nested")
    Dataset.range(10).save("sharded", "GZIP", shard_func=lambda x: x // 7)
    Dataset.range(0).save("empty")
    varying = Dataset.range(4).map(lambda x: (tf.range(x), tf.ones(tf.ones([x], tf.int32))))
    varying.save("varying")
    Dataset.from_tensor_slices(
        (
            {"id": ["a", "bc"], "label": [7, 8], "words": tf.ragged.constant([[1], [2, 3]])},
            tf.sparse.from_dense([[0, 1], [2, 0]]),
            None,
            [0.5, 1.5],
        )
    ).save("mixed")
    Dataset.from_tensor_slices(["a", "bc"]).save("strings")
    with tempfile.TemporaryDirectory() as scratch:
        every_third = {"checkpoint_interval": 3, "step_counter": tf.Variable(0)}
        options = {"directory": scratch, "max_to_keep": 1, **every_third}
        Dataset.range(9).filter(lambda x: x != 4).save("checkpointed", checkpoint_args=options)


def write_ours():
    for name, compression in COMPRESSIONS.items():
        tw.data.from_tensor_slices(our_dtypes()).save(name, compression)
    tw.data.from_tensor_slices(nested()).save("nested")


def read_ours(folder):
    for name, compression in COMPRESSIONS.items():
        loaded = Dataset.load(str(folder / name), compression=compression)
        assert loaded.element_spec == Dataset.from_tensor_slices(their_dtypes()).element_spec
        assert_same(list(loaded.as_numpy_iterator()), rows_of(every_dtype(), 3))
    loaded = Dataset.load(str(folder / "nested"))
    assert len(loaded) == 5
    assert_same(list(loaded.as_numpy_iterator()), rows_of(nested(), 5))


def check():
    read_ours(FIXTURES / "ours")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_ours()
        read_ours(Path(scratch))

        numbers = tw.data.from_tensor_slices((np.arange(5), None))
        numbers.take(0).save("empty")
        assert list(Dataset.load("empty")) == []
        numbers.batch(2).save("batches")
        assert Dataset.load("batches").element_spec[0] == tf.TensorSpec([None], tf.int64)
        batches = [(x.numpy().tolist(), none) for x, none in Dataset.load("batches")]
        assert batches == [([0, 1], None), ([2, 3], None), ([4], None)]

        noise = np.random.default_rng(0).integers(0, 256, 6_000_000, np.uint8)
        for large in noise.reshape(4, -1), noise.reshape(6000, -1):
            for name, compression in COMPRESSIONS.items():
                tw.data.from_tensor_slices(large).save(name, compression)
                theirs = Dataset.load(name, compression=compression).batch(len(large))
                assert_same(next(iter(theirs)).numpy(), large)
                Dataset.from_tensor_slices(large).save(name, compression)
                assert_same(next(iter(tw.data.load(name).batch(len(large)))), large)
    print(f"TensorFlow {tf.__version__} agrees")


def keep():
    (FIXTURES / "ours").mkdir()
    os.chdir(FIXTURES / "ours")
    write_ours()


if __name__ == "__main__":
    {"record": record, "check": check, "keep": keep}[sys.argv[1]]()
