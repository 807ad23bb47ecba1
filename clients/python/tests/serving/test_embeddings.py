"""Models that take text, against Python's tokenizers and NumPy, through the openai package."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from callers import ask, at_once, metric, request_bytes, runs_saved
from text_models import (
    TOKENS,
    embedded,
    encoder,
    expected_states,
    fused_encoder,
    merged,
    saved,
    split,
    word_pieces,
)
from tokenizers import Regex, normalizers

import tensorwire as tw

TEXTS = ["The cat.", "a", "Café 猫 sitting", "", "the dog?", "the cat the cat the"]
IDS = [word_pieces().encode(text).ids for text in TEXTS]
STATES = [expected_states(ids) for ids in IDS]


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture
def publish(tmp_path):
    def publish(name, f=encoder, files=(), tokenizer=None, **options):
        folder = saved(tmp_path / name, tokenizer or word_pieces(), files)
        tw.publish(name, f, TOKENS, TOKENS, tokenizer=folder, overwrite=True, **options)

    return publish


def unit(vector):
    return vector / np.linalg.norm(vector)


def assert_embeds(client, name, texts, expected, **options):
    reply = client.embeddings.create(model=name, input=texts, **options)
    np.testing.assert_allclose([each.embedding for each in reply.data], expected, atol=1e-4)
    return reply


def test_embeddings_are_the_normalised_mean_by_default(client, publish):
    publish("mean")
    expected = [unit(states.mean(0)) for states in STATES]
    reply = assert_embeds(client, "mean", TEXTS, expected)
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, IDS))
    assert [each.index for each in reply.data] == list(range(len(TEXTS)))
    assert_embeds(client, "mean", TEXTS[0], expected[:1], encoding_format="float")
    assert_embeds(client, "mean", IDS, expected)
    assert_embeds(client, "mean", TEXTS * 30, expected * 30)
    assert_embeds(client, "mean", TEXTS, [unit(each[:3]) for each in expected], dimensions=3)
    tw.publish("no_text", lambda x: x, TOKENS)
    names = [model.id for model in client.models.list()]
    assert "mean" in names and "no_text" not in names
    assert client.models.retrieve("mean").id == "mean"


def modules(*kinds):
    return [{"type": f"sentence_transformers.models.{kind}"} for kind in kinds]


def test_the_files_of_sentence_transformers_are_followed(client, publish):
    files = {
        "1_Pooling/config.json": {
            "pooling_mode_cls_token": True,
            "pooling_mode_mean_tokens": False,
        },
        "modules.json": modules("Transformer", "Pooling"),
    }
    publish("files", files=files)
    assert_embeds(client, "files", TEXTS, [states[0] for states in STATES])
    publish("files", files=files, pooling="max", normalize=True)
    assert_embeds(client, "files", TEXTS, [unit(states.max(0)) for states in STATES])
    publish("files", files=files, pooling="last")
    assert_embeds(client, "files", TEXTS, [states[-1] for states in STATES])
    publish("files", files={"modules.json": modules("Transformer", "Pooling", "Dense")})
    with pytest.raises(openai.BadRequestError, match="a Dense module"):
        client.embeddings.create(model="files", input="a")


@pytest.mark.parametrize(
    ("files", "options", "kept"),
    [
        ({}, {}, 22),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, {}, 22),
        ({"tokenizer_config.json": {"model_max_length": 9}}, {}, 9),
        (
            {"sentence_bert_config.json": {"max_seq_length": 7}, "config.json": {"n_positions": 9}},
            {},
            7,
        ),
        ({"sentence_bert_config.json": {"max_seq_length": 7}}, {"max_tokens": 8}, 8),
    ],
)
def test_truncation_keeps_the_special_tokens(client, publish, files, options, kept):
    tokenizer, text = word_pieces(), "the cat " * 10
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=4)
    publish("cut", files=files, tokenizer=tokenizer, **options)
    tokenizer.enable_truncation(kept)
    assert_embeds(client, "cut", text, [unit(expected_states(tokenizer.encode(text).ids).mean(0))])


def masked_mean(input_ids, attention_mask):
    weights = tw.astype(attention_mask, tw.float32)[..., None]
    return tw.sum(encoder(input_ids, attention_mask) * weights, axis=1) / tw.sum(weights, axis=1)


def by_length(input_ids, attention_mask):
    return encoder(input_ids, attention_mask) / tw.astype(tw.shape(input_ids)[1], tw.float32)


def overflowing(input_ids, attention_mask):
    weights = tw.astype(attention_mask, tw.float32)[..., None]
    return tw.sum(encoder(input_ids, attention_mask) / weights * weights, axis=1)


def then(f):
    return lambda input_ids, attention_mask: f(encoder(input_ids, attention_mask))


def with_mask(f):
    return lambda input_ids, attention_mask: encoder(input_ids, f(attention_mask))


def masking(apply):
    def model(input_ids, attention_mask):
        x, mask = embedded(input_ids), attention_mask[:, None, None, :]
        q, k, v = split(x)
        return merged(x, tw.nn.softmax(apply(q @ k.mT / 2, mask)) @ v)

    return model


def gathered(mask):
    """As transformers writes it."""
    rows, places = (tw.arange(size) for size in (tw.shape(mask)[0], tw.shape(mask)[1]))
    return (places >= 0) & tw.astype(mask, tw.bool)[rows[:, None], places]


def mean(states):
    return states.mean(0)


# For each model: what it makes of a text's states, and whether texts may be padded for it.
MODELS = {
    "spelled_out": (encoder, mean, True),
    "fused": (fused_encoder, mean, True),
    "filled": (masking(lambda scores, mask: tw.where(mask == 0, -tw.inf, scores)), mean, True),
    "subtracted": (masking(lambda scores, mask: scores - 1e9 * (1 - mask)), mean, True),
    "mask_too_weak": (masking(lambda scores, mask: scores - 5.0 * (1 - mask)), mean, False),
    "mask_multiplied": (masking(lambda scores, mask: scores * mask), mean, False),
    "gathered": (with_mask(gathered), mean, True),
    "masked_mean": (masked_mean, mean, True),
    "first_token": (then(lambda x: x[:, 0]), lambda states: states[0], True),
    "plain_mean": (then(lambda x: tw.mean(x, axis=1)), mean, False),
    "plain_sum": (then(lambda x: tw.sum(x, axis=1)), lambda states: states.sum(0), False),
    "last_token": (then(lambda x: x[:, -1]), lambda states: states[-1], False),
    "mask_ignored": (with_mask(tw.ones_like), mean, False),
    "mask_erased": (with_mask(lambda mask: 1.0 + 0.0 * mask), mean, False),
    "by_length": (by_length, lambda states: states.mean(0) / len(states), False),
    "overflowing": (overflowing, lambda states: states.sum(0), False),
}


@pytest.mark.parametrize("name", MODELS)
def test_texts_are_padded_only_where_that_changes_nothing(server, client, publish, name):
    f, pool, is_padded = MODELS[name]
    publish(name, f, normalize=False)
    assert len({len(ids) for ids in IDS[:4]}) == 4

    def is_batched(texts):
        before = runs_saved(server, name)
        expected = [pool(expected_states(word_pieces().encode(text).ids)) for text in texts]
        # The first text does not wait while the graph is first looked at.
        for _ in range(2):
            assert_embeds(client, name, texts, expected)
        return runs_saved(server, name) > before

    assert is_batched(TEXTS[:4]) == is_padded
    assert is_batched(["a", "b"])


def test_callers_with_one_text_each_share_a_run(server, publish):
    publish("crowd")
    requests = [request_bytes("/v1/embeddings", {"model": "crowd", "input": ids}) for ids in IDS]
    replies, shared = at_once(server, "crowd", requests)
    assert shared
    vectors = [reply["data"][0]["embedding"] for reply in replies]
    np.testing.assert_allclose(vectors, [unit(states.mean(0)) for states in STATES], atol=1e-4)


def test_a_function_takes_texts_of_uneven_length(publish):
    def both(input_ids, attention_mask):
        states = encoder(input_ids, attention_mask)
        return {"states": states, "label": tw.argmax(states[:, 0], axis=-1)}

    publish("uneven", both)
    results = tw.published("uneven")(TEXTS)
    assert results["label"].tolist() == [states[0].argmax() for states in STATES]
    for row, states in zip(results["states"], STATES, strict=True):
        np.testing.assert_allclose(row[: len(states)], states, atol=1e-4)
        assert not row[len(states) :].any()
    assert tw.published("uneven")(text="a")["states"].shape == (1, 3, 8)
    assert tw.published("uneven")([[2, 3]], [[1, 1]])["states"].shape == (1, 2, 8)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"input": "the cat the cat"}, 400, "text 0 can have at most 5 tokens, got 6"),
        ({"input": []}, 400, "input: needs a text"),
        ({"input": ["a", 1]}, 400, "input: needs a text"),
        ({"input": [[]]}, 400, "text 0 has no tokens"),
        ({"input": [[1], [999]]}, 400, "999"),
        ({"input": ["a"] * 2049}, 400, "from 1 to 2048 texts"),
        ({"input": "a", "dimensions": 9}, 400, "dimensions can be at most 8"),
        ({"input": "a", "encoding_format": "hex"}, 400, "encoding_format"),
        ({"input": "a", "model": "absent"}, 404, "absent"),
    ],
)
def test_a_bad_request_is_told_why(server, publish, body, status, message):
    publish("strict", max_tokens=5, truncate=False)
    reply = ask(server, "/v1/embeddings", {"model": "strict", **body})
    assert reply["status"] == status and message in reply["error"]["message"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "not JSON"), ("version https://git-lfs.github.com/spec/v1", "Git LFS"), ("{}", "model")],
)
def test_a_bad_tokenizer_is_refused_when_it_is_published(tmp_path, content, message):
    (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(ValueError, match=f"tokenizer: .*{message}"):
        tw.publish("bad", encoder, TOKENS, TOKENS, tokenizer=tmp_path / "tokenizer.json")


@pytest.mark.slow
def test_a_pattern_that_never_ends_holds_up_no_other_tenant(start_server, tmp_path):
    ann, bob = "ann" * 20, "bob" * 20
    (tmp_path / "tokens").write_text(f"ann {ann}\nbob {bob}\n")
    server = start_server("--tokens-file", tmp_path / "tokens", "--storage", tmp_path)
    tokenizer = word_pieces()
    tokenizer.normalizer = normalizers.Replace(Regex("(a+)+b"), "")
    folder = saved(tmp_path / "slow", tokenizer)
    with tw.connect(server.url, token=ann):
        tw.publish("slow", encoder, TOKENS, TOKENS, tokenizer=folder, shared=True)

    def embed(text, token):
        return ask(server, "/v1/embeddings", {"model": "ann:slow", "input": text}, token)

    assert embed("cat", bob)["status"] == 200
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(embed, "a" * 60, ann)
        while metric(server, "requests_in_progress", token=bob) == 0 and not stuck.done():
            pass
        assert embed("cat", bob)["status"] == 200
        assert not stuck.done()
        assert "tokenizer: it took more than 10 s" in stuck.result()["error"]["message"]
    assert embed("cat", ann)["status"] == 200
