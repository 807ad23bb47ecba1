import numpy as np
from scipy import special

from . import Sample, row, values
from .random import STATE, bits


def repeated(x, query):
    """As PyTorch's `enable_gqa` repeats the heads of keys and values."""
    is_grouped = min(x.ndim, query.ndim) > 2 and 1 < x.shape[-3] < query.shape[-3]
    return np.repeat(x, query.shape[-3] // x.shape[-3], -3) if is_grouped else x


def scores_of(q, k, mask, causal):
    scores = q @ repeated(k, q).mT / np.sqrt(q.shape[-1])
    scores = np.where(mask, scores, -np.inf) if np.asarray(mask).dtype == bool else scores + mask
    queries, keys = scores.shape[-2:]
    return np.where(np.tri(queries, keys, keys - queries if causal else keys), scores, -np.inf)


def weights_of(*arguments):
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(special.softmax(scores_of(*arguments), -1))


def attention(q, k, v, mask=True, causal=False, factors=1):
    return (weights_of(q, k, mask, causal) * factors) @ repeated(v, q)


def summed_to(x, like):
    """Undoes broadcasting, and `repeated`."""
    x = x.sum(tuple(range(x.ndim - np.ndim(like))))
    for axis, size in enumerate(np.shape(like)):
        x = x.reshape(*x.shape[:axis], size, -1, *x.shape[axis + 1 :]).sum(axis + 1)
    return x


def gradients(q, k, v, mask, upstream, causal=False, factors=1):
    weights = weights_of(q, k, mask, causal)
    heard = upstream @ repeated(v, q).mT * factors
    slopes = weights * (heard - np.sum(heard * weights, -1, keepdims=True))
    scaled = slopes / np.sqrt(q.shape[-1])
    parts = [scaled @ repeated(k, q), scaled.mT @ q, (weights * factors).mT @ upstream, slopes]
    return list(map(summed_to, parts, (q, k, v, mask)))


def dropout_factors(weights, seed, rate):
    *batch, keys = weights.shape
    drawn, _ = bits([seed, 0], np.empty((-(-keys // 4), *batch)))
    draws = np.ascontiguousarray(np.moveaxis(drawn, 0, -1)).view("uint16")[..., :keys]
    threshold = round(rate * 2**16)
    return np.where(draws < threshold, 0, 2**16 / (2**16 - threshold))


def with_dropout(state, q, k, v, mask, dropout):
    seed, state = bits(state, np.empty(1))
    factors = dropout_factors(scores_of(q, k, mask, False), seed[0], dropout)
    return attention(q, k, v, mask, factors=factors), state


def with_statistics(q, k, v, mask, _):
    rows = (f(q, k, mask, False).max(-1, keepdims=True) for f in (scores_of, weights_of))
    return attention(q, k, v, mask), *rows


QKV = (values(2, 3, 4), values(2, 5, 4), values(2, 5, 2))
BLIND_ROW = np.array([[True] * 5, [False] * 5, [True, False] * 2 + [True]])
SEED = np.array(7, "uint64")
BIAS = values(3, 5)

row("causal_mask", lambda _: np.tri(2, 4, 2, dtype=bool), Sample(values(3, 2, 4)))
row(
    "scaled_dot_product_attention",
    attention,
    Sample(*QKV),
    Sample(*QKV, BLIND_ROW),
    Sample(*QKV, BIAS, causal=True),
    Sample(values(4, 3, 4), *QKV[1:], values(4, 1, 5)),
    Sample(values(3, 3, 4), *QKV[1:]).refused("2 heads must divide 3 heads"),
    Sample(*QKV, dropout=-0.5).refused("dropout: needs a rate from 0 to 1"),
    slack=16,
)
row("random_attention", with_dropout, Sample(STATE, *QKV, BLIND_ROW, dropout=0.25), slack=16)
row("attention", with_statistics, Sample(*QKV, BIAS, SEED), slack=16, check_gradient=False)
row(
    "attention_gradients",
    lambda q, k, v, mask, *rest, of: gradients(q, k, v, mask, rest[-1]),
    Sample(
        *(*QKV, BIAS, SEED, *with_statistics(*QKV, BIAS, SEED), values(2, 3, 2)),
        of=["query", "key", "value", "mask"],
    ),
    slack=16,
    check_gradient=False,
)
row("attention_dropout", dropout_factors, Sample(values(2, 3, 7), SEED, rate=0.4))
row(
    "split_heads",
    lambda x, key: x.reshape(len(key), -1, *x.shape[1:]),
    Sample(values(6, 2, 2), values(2, 1, 2)),
)
row("join_heads", lambda x: x.reshape(6, 1, 2), Sample(values(2, 3, 1, 2)))
