"""The `nn` cases that are compared with TensorFlow: for each, input shapes and both spellings."""

import numpy as np


def conv(x, w, **options):
    names = {"padding": "SAME", "strides": 1, **options}
    if isinstance(names["padding"], list):
        names["padding"] = [[0, 0], *names["padding"], [0, 0]]
    rank = len(x) - 2
    if rank == 1:
        names["stride"] = names.pop("strides")
    return (
        [x, w],
        lambda tf, x, w: getattr(tf.nn, f"conv{rank}d")(x, w, **names),
        lambda tw, x, w: getattr(tw.nn, f"conv{rank}d")(x, w, **options),
    )


def grouped(tf, x, w):
    pairs = zip(tf.split(x, 2, -1), tf.split(w, 2, -1), strict=True)
    return tf.concat([tf.nn.conv2d(part, filters, 1, "SAME") for part, filters in pairs], -1)


def transposed(size, strides, padding, output_size=None):
    return (
        [(1, 3, 2, 2), (3, 3, 3, 2)],
        lambda tf, x, w: tf.nn.conv2d_transpose(x, w, (1, *size, 3), strides, padding),
        lambda tw, x, w: tw.nn.conv2d_transpose(x, w, strides, padding, output_size=output_size),
    )


def pool(name, window, strides, padding, prepare=lambda xp, x: x):
    return (
        [(2, 5, 4, 2)],
        lambda tf, x: getattr(tf.nn, name)(prepare(tf, x), window, strides, padding),
        lambda tw, x: getattr(tw.nn, name)(prepare(tw, x), window, strides, padding),
    )


def same(name, *args):
    """An activation, on values that include its kinks."""
    points = np.array([-30, -6, -1, 0, 0.5, 6, 30], "float32")
    return (
        [points],
        lambda tf, x: getattr(tf.nn, name)(x, *args),
        lambda tw, x: getattr(tw.nn, name)(x, *args),
    )


def keras_layer(tf, name, x, **options):
    return getattr(tf.keras.layers, name)(**options)(x)


def tf_batch_norm(tf, x, scale, offset):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1]), offset, scale, 1e-5)


LABELS = np.array([2, 0, 3])
CHANCES = np.array([[0, 0.25, 0.75, 0], [1, 0, 0, 0], [0.25] * 4], "float32")
MASK = np.array([[True, False, True], [True, True, False], [False, True, True]])

CASES = {
    "conv2d, uneven SAME": conv((2, 6, 5, 2), (3, 2, 2, 3), strides=2),
    "conv2d, VALID": conv((1, 6, 5, 2), (3, 3, 2, 2), strides=[2, 1], padding="VALID"),
    "conv2d, dilated": (
        [(1, 6, 5, 1), (2, 3, 1, 2)],
        lambda tf, x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME"),
        lambda tw, x, w: tw.nn.conv2d(x, w, dilations=2),
    ),
    "conv2d, explicit padding": conv((1, 4, 4, 2), (3, 3, 2, 1), padding=[[2, 0], [1, 3]]),
    "conv1d": conv((2, 8, 2), (4, 2, 3), strides=3),
    "conv2d, grouped": (
        [(1, 4, 3, 4), (3, 3, 2, 6)],
        grouped,
        lambda tw, x, w: tw.nn.conv2d(x, w, groups=2),
    ),
    "conv2d, depthwise": (
        [(1, 4, 3, 3), (2, 2, 1, 3)],
        lambda tf, x, w: tf.nn.depthwise_conv2d(x, tf.reshape(w, (2, 2, 3, 1)), [1] * 4, "SAME"),
        lambda tw, x, w: tw.nn.conv2d(x, w, groups=3),
    ),
    "conv2d_transpose, SAME": transposed((6, 4), 2, "SAME"),
    "conv2d_transpose, SAME to an odd size": transposed((5, 3), 2, "SAME", (5, 3)),
    "conv2d_transpose, VALID": transposed((7, 5), 2, "VALID"),
    "max_pool2d": pool("max_pool2d", 2, 2, "VALID"),
    "max_pool2d, overlapping SAME": pool("max_pool2d", 3, 2, "SAME"),
    "max_pool2d, ties": pool("max_pool2d", 2, 1, "SAME", lambda xp, x: x - xp.stop_gradient(x)),
    "avg_pool2d": pool("avg_pool2d", [2, 3], 1, "VALID"),
    "avg_pool2d, SAME": pool("avg_pool2d", 3, 2, "SAME"),
    **{name: same(name) for name in ["relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu"]},
    **{name: same(name) for name in ["softplus", "softmax", "log_softmax"]},
    "gelu, approximate": same("gelu", True),
    "layer_norm": (
        [(3, 5)],
        lambda tf, x: keras_layer(tf, "LayerNormalization", x, epsilon=1e-5),
        lambda tw, x: tw.nn.layer_norm(x),
    ),
    "rms_norm": (
        [(3, 5)],
        lambda tf, x: keras_layer(tf, "RMSNormalization", x, epsilon=1e-5),
        lambda tw, x: tw.nn.rms_norm(x),
    ),
    "batch_norm": (
        [(3, 2, 4), (4,), (4,)],
        tf_batch_norm,
        lambda tw, x, scale, offset: tw.nn.batch_norm(x, *tw.nn.moments(x), scale, offset),
    ),
    "embedding": (
        [(4, 3)],
        lambda tf, table: tf.nn.embedding_lookup(table, [[1, 1], [3, 0]]),
        lambda tw, table: tw.nn.embedding(table, [[1, 1], [3, 0]]),
    ),
    "attention": (
        [(2, 3, 4)] * 3,
        lambda tf, *qkv: tf.keras.ops.dot_product_attention(
            *(x[:, :, None] for x in qkv), mask=MASK[None, None]
        )[:, :, 0],
        lambda tw, *qkv: tw.nn.scaled_dot_product_attention(*qkv, MASK),
    ),
    "attention, causal": (
        [(2, 3, 4)] * 3,
        lambda tf, *qkv: tf.keras.ops.dot_product_attention(
            *(x[:, :, None] for x in qkv), is_causal=True
        )[:, :, 0],
        lambda tw, *qkv: tw.nn.scaled_dot_product_attention(*qkv, causal=True),
    ),
    "sparse_softmax_cross_entropy, huge logits": (
        [(3, 4)],
        lambda tf, x: tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, x * 500),
        lambda tw, x: tw.nn.sparse_softmax_cross_entropy(x * 500, LABELS),
    ),
    "softmax_cross_entropy": (
        [(3, 4)],
        lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(CHANCES, x),
        lambda tw, x: tw.nn.softmax_cross_entropy(x, CHANCES),
    ),
    "sigmoid_cross_entropy": (
        [(3, 4)],
        lambda tf, x: tf.nn.sigmoid_cross_entropy_with_logits(CHANCES, x * 40),
        lambda tw, x: tw.nn.sigmoid_cross_entropy(x * 40, CHANCES),
    ),
    "huber_loss": (
        [(6, 1), (6, 1)],
        lambda tf, x, y: tf.keras.losses.huber(y, x, 0.7)[:, None],
        lambda tw, x, y: tw.nn.huber_loss(x, y, 0.7),
    ),
}


def wave(shape, phase):
    """Irregular values from a formula, so that only the expected results need storing."""
    count = int(np.prod(shape))
    return np.sin(phase + 1.7 * np.arange(count) ** 1.3).reshape(shape).astype("float32")


def evaluate(library, f, inputs, convert):
    """`f`'s result, then the gradient of a weighted sum of it at each input."""
    xs = [convert(x if isinstance(x, np.ndarray) else wave(x, at)) for at, x in enumerate(inputs)]
    with library.GradientTape() as tape:
        tape.watch(xs)
        y = f(library, *xs)
    return [y, *tape.gradient(y, xs, convert(wave(tuple(y.shape), 9)))]
