"""Small tokenizers, and small transformers with their twins in NumPy."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import tensorwire as tw

WIDTH, HEADS, POSITIONS, VOCABULARY = 8, 2, 400, 300
RANDOM = np.random.default_rng(0)
WORDS, PLACES, Q, K, V, OUT = (
    RANDOM.normal(size=shape).astype("float32")
    for shape in [
        (VOCABULARY, WIDTH),
        (POSITIONS, WIDTH),
        *[(WIDTH, WIDTH)] * 3,
        (WIDTH, VOCABULARY),
    ]
)
TOKENS = tw.TensorSpec(["batch", None], tw.int64)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}"
    "{{ m.role | upper }}: {{ m.content.strip() }}\n{% endfor %}"
    "{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)


def word_pieces():
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "##ing", ".", "猫"]
    pieces += [*letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def byte_pairs():
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the")]
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def saved(folder, tokenizer, files=()):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in dict(files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def expected_states(ids, causal=False):
    x = WORDS[ids].astype(float) + PLACES[: len(ids)]
    q, k, v = ((x @ w).reshape(len(ids), HEADS, -1).transpose(1, 0, 2) for w in (Q, K, V))
    scores = q @ k.transpose(0, 2, 1) / 2
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = np.tril(weights) if causal else weights
    mixed = weights / weights.sum(-1, keepdims=True) @ v
    return x + mixed.transpose(1, 0, 2).reshape(x.shape)


def expected_logits(ids):
    return expected_states(ids, causal=True)[-1] @ OUT / 4


def embedded(ids, positions=None):
    places = tw.asarray(PLACES)
    at = places[: tw.shape(ids)[1]] if positions is None else tw.nn.embedding(places, positions)
    return tw.nn.embedding(tw.asarray(WORDS), ids) + at


def split(x):
    shape = (tw.shape(x)[0], tw.shape(x)[1], HEADS, WIDTH // HEADS)
    return [tw.permute_dims(tw.reshape(x @ w, shape), (0, 2, 1, 3)) for w in (Q, K, V)]


def merged(x, heads):
    shape = (tw.shape(x)[0], tw.shape(x)[1], WIDTH)
    return x + tw.reshape(tw.permute_dims(heads, (0, 2, 1, 3)), shape)


def encoder(input_ids, attention_mask):
    """With attention spelled out, as exporters write it."""
    x = embedded(input_ids)
    q, k, v = split(x)
    bias = (1.0 - tw.astype(attention_mask[:, None, None, :], tw.float32)) * -3e38
    return merged(x, tw.nn.softmax(q @ k.mT / 2 + bias) @ v)


def fused_encoder(input_ids, attention_mask):
    x = embedded(input_ids)
    mask = attention_mask[:, None, None, :]
    return merged(x, tw.nn.scaled_dot_product_attention(*split(x), mask))


def plain_decoder(input_ids):
    x = embedded(input_ids)
    heads = tw.nn.scaled_dot_product_attention(*split(x), causal=True)
    return {"logits": merged(x, heads) @ OUT / 4}


def cached_decoder(input_ids, attention_mask, position_ids, past_key_values):
    x = embedded(input_ids, position_ids)
    (q, k, v), [past] = split(x), past_key_values
    k, v = tw.concat([past["key"], k], axis=2), tw.concat([past["value"], v], axis=2)
    mask = attention_mask[:, None, None, :]
    heads = tw.nn.scaled_dot_product_attention(q, k, v, mask, causal=True)
    return {"logits": merged(x, heads) @ OUT / 4, "present": [{"key": k, "value": v}]}


PAST = tw.TensorSpec(["batch", HEADS, None, WIDTH // HEADS])
CACHED_SPECS = TOKENS, TOKENS, TOKENS, [{"key": PAST, "value": PAST}]
