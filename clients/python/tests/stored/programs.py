"""Functions that `record.py` publishes. Each gives the function, its specs, and a call of it."""

import numpy as np

import tensorwire as tw

W = np.arange(6, dtype="float32").reshape(3, 2) / 4
X = np.array([[1, -2, 3], [0, 1, 0], [2, 2, -1], [5, 0, 1]], "float32")
ROWS, ANY = tw.TensorSpec([None, 3]), tw.TensorSpec([None, None])


def variables():
    w, b = tw.Variable(W), tw.Variable(np.float16([1, -1]))
    half, step = tw.asarray([1.5, -2.0], dtype=tw.bfloat16), tw.Variable(np.uint64(2**63 + 1))

    def f(x):
        return [x @ w + b, tw.astype(half * 2, tw.float32), step + 1]

    return f, [ROWS], [X], [X @ W + np.float32([1, -1]), np.float32([3, -4]), np.uint64(2**63 + 2)]


def nested_functions():
    w = tw.Variable(W)
    inner = tw.function(lambda x: tw.tanh(x @ w))
    expected = np.tanh(X @ W) + np.tanh(-X @ W / 2)
    return lambda x: [inner(x) + inner(-x / 2)], [ROWS], [X], [expected]


def control_flow():
    w = tw.Variable(2.0)

    def f(x, turns):
        def body(i, y):
            return i + 1, tw.cond(i % 2 == 0, lambda: y * w, lambda: y + x)

        count, y = tw.while_loop(lambda i, y: i < turns, body, (0, x))
        return [count, y, tw.cond(tw.sum(x) < 0, lambda v: v, lambda v: -v, x)]

    return f, [ROWS, tw.TensorSpec([], tw.int64)], [X, np.int64(3)], [np.int64(3), 6 * X, -X]


def gradient_of_control_flow():
    def cubed(x):
        _, y = tw.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), (0, x))
        return tw.sum(tw.cond(tw.sum(x) > 0, lambda: y, lambda: -y))

    return lambda x: [tw.grad(cubed)(x)], [ROWS], [X], [3 * X**2]


def sizes_from_shape():
    def f(x):
        rows, columns = tw.shape(x)
        return [
            tw.reshape(x, (columns, rows)),
            tw.reshape(x, (rows // 2, -1)),
            tw.reshape(x, rows * columns),
            tw.broadcast_to(x[0], (rows + 1, 2, columns)),
            tw.zeros((rows - 1, 2)),
            tw.ones((2 * columns,), dtype=tw.int32),
            tw.full((1 + rows, columns), 7.0),
            tw.zeros(tw.shape(x)),
            tw.reshape(tw.reshape(x, -1), tw.shape(x)),
            x / tw.astype(rows, tw.float32),
            tw.shape(x),
        ]

    expected = [X.reshape(3, 4), X.reshape(2, 6), X.ravel(), np.broadcast_to(X[0], (5, 2, 3))]
    expected += [np.zeros((3, 2), "f"), np.ones(6, "int32"), np.full((5, 3), 7, "f")]
    return f, [ANY], [X], [*expected, np.zeros_like(X), X, X / 4, np.int64([4, 3])]


def gradient_of_sizes_from_shape():
    def loss(x):
        rows, columns = tw.shape(x)
        spread = tw.broadcast_to(x[0], (rows * 2, columns))
        return tw.sum(tw.reshape(x, (columns, rows)) ** 2) + tw.sum(spread) + tw.mean(x)

    expected = 2 * X + np.float32([[8], [0], [0], [0]]) + np.float32(1 / 12)
    return lambda x: [tw.grad(loss)(x)], [ANY], [X], [expected]


def unknown_rank():
    expected = [X.sum(), X.ravel() * 2]
    return lambda x: [tw.sum(x), tw.reshape(x, -1) * 2], [tw.TensorSpec(None)], [X], expected


def indexing():
    def f(x):
        y = x * 1
        y[1:, 0] = 9.0
        return [x[::-1, 1:], x[[2, 0]], x[x > 0], x[..., None, -1], y, tw.nonzero(x)[0]]

    y = X.copy()
    y[1:, 0] = 9
    expected = [X[::-1, 1:], X[[2, 0]], X[X > 0], X[..., None, -1], y, np.nonzero(X)[0]]
    return f, [ROWS], [X], expected


def gradients():
    w = tw.Variable(W)

    def f(x):
        with tw.GradientTape() as tape:
            loss = tw.sum((x @ w) ** 2)
        second = tw.grad(lambda x: tw.sum(tw.grad(lambda x: tw.sum(x**3))(x)))
        return [loss, tape.gradient(loss, w), second(x)]

    return f, [ROWS], [X], [((X @ W) ** 2).sum(), 2 * X.T @ X @ W, 6 * X]


def custom_gradient():
    @tw.custom_gradient
    def rounded(x):
        return tw.round(x / 3), lambda upstream: upstream * x

    def f(x):
        return [rounded(x), tw.grad(lambda x: tw.sum(5 * rounded(x)))(x)]

    return f, [ROWS], [X], [np.round(X / 3), 5 * X]


def classifier():
    w = tw.Variable(W)

    def f(x, labels):
        def loss(x):
            return tw.mean(tw.nn.sparse_softmax_cross_entropy(tw.nn.relu(x) @ w, labels))

        return list(tw.value_and_grad(loss)(x))

    labels, logits = np.int64([0, 1, 1, 0]), np.maximum(X + 0.5, 0) @ W
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    gradient = (p - np.eye(2, dtype="f")[labels]) @ W.T * (X + 0.5 > 0) / 4
    expected = [-np.log(p[range(4), labels]).mean(), gradient]
    return f, [ROWS, tw.TensorSpec([None], tw.int64)], [X + 0.5, labels], expected


def random_draws():
    """Expects what an eager call draws from the same state."""

    def f(state, x):
        uniform, state = tw.raw.random_uniform(state, 1.0, 3.0, shape=(5,))
        normal, state = tw.raw.random_normal(state, 0.0, 2.0, shape=(2, 3))
        order, state = tw.raw.random_permutation(state, tw.zeros(tw.shape(x)[0], dtype=tw.bool))
        classes, state = tw.raw.random_categorical(state, x)
        return [uniform, normal, order, classes, state]

    state = np.uint64([7, 0])
    expected = [each.numpy() for each in f(tw.asarray(state), tw.asarray(X))]
    return f, [tw.TensorSpec([2], tw.uint64), ROWS], [state, X], expected


PROGRAMS = [
    variables,
    nested_functions,
    control_flow,
    gradient_of_control_flow,
    sizes_from_shape,
    gradient_of_sizes_from_shape,
    unknown_rank,
    indexing,
    gradients,
    custom_gradient,
    classifier,
    random_draws,
]
