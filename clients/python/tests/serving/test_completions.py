"""Decoders, against NumPy, Python's tokenizers and Jinja, through the openai package."""

import jinja2
import numpy as np
import openai
import pytest
from callers import exchange, metric, request_bytes
from conftest import running_server
from text_models import (
    CACHED_SPECS,
    TEMPLATE,
    TOKENS,
    VOCABULARY,
    byte_pairs,
    cached_decoder,
    expected_logits,
    plain_decoder,
    saved,
)

import tensorwire as tw

# The openai package has deprecated plain completions, which other clients still use.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

TOKENIZER = byte_pairs()
END = TOKENIZER.token_to_id("</s>")
CONFIG = {"chat_template": TEMPLATE, "bos_token": {"content": "<s>"}, "eos_token": "</s>"}
FILES = {"tokenizer_config.json": CONFIG, "config.json": {"max_position_embeddings": 400}}
# What `reciter` says after any prompt that ends in ":". No byte comes twice.
RECITED = " héx🙂,world"


def reciter(input_ids):
    ids = [*TOKENIZER.encode(":" + RECITED).ids, END]
    table = np.zeros((VOCABULARY, VOCABULARY), "float32")
    table[ids[:-1], ids[1:]] = 100
    return {"logits": tw.nn.embedding(tw.asarray(table), input_ids)}


def branching(input_ids, attention_mask, position_ids, past_key_values, use_cache_branch):
    results = cached_decoder(input_ids, attention_mask, position_ids, past_key_values)
    is_right = use_cache_branch[0] == (position_ids[0, 0] > 0)
    return {**results, "logits": tw.where(is_right, results["logits"], tw.nan)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = saved(tmp_path_factory.mktemp("model"), TOKENIZER, FILES)
    with running_server("--storage", folder) as process, tw.connect(process.url):
        tw.publish("cached", cached_decoder, *CACHED_SPECS, tokenizer=folder)
        tw.publish("plain", plain_decoder, TOKENS, tokenizer=folder)
        tw.publish("reciter", reciter, TOKENS, tokenizer=folder)
        flag = tw.TensorSpec([1], tw.bool)
        tw.publish("branching", branching, *CACHED_SPECS, flag, tokenizer=folder)
        yield process


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def greedy(prompt, count):
    ids = TOKENIZER.encode(prompt).ids
    start = len(ids)
    while len(ids) < start + count and ids[-1] != END:
        ids.append(int(expected_logits(ids).argmax()))
    return TOKENIZER.decode(ids[start:]), start, len(ids) - start


@pytest.mark.parametrize("model", ["cached", "plain", "branching"])
@pytest.mark.parametrize("prompt", ["the cat", "so long, " * 33])
def test_a_greedy_completion_is_numpys(client, model, prompt):
    text, read, written = greedy(prompt, 8)
    reply = client.completions.create(model=model, prompt=prompt, max_tokens=8, temperature=0)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (text, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (read, written)


def test_a_chat_goes_through_the_models_template(server, client):
    messages = [
        {"role": "system", "content": " Be brief. "},
        {"role": "user", "content": "{{ 1 }}"},
    ]
    values = {"messages": messages, "bos_token": "<s>", "add_generation_prompt": True}
    text, read, written = greedy(jinja2.Template(TEMPLATE).render(values), 6)
    asked = {"model": "cached", "messages": messages, "max_tokens": 6, "temperature": 0}
    reply = client.chat.completions.create(**asked)
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == (text, read)

    held = metric(server, "memory_bytes")
    messages[1]["content"] = [{"type": "text", "text": "{{ 1 }}"}]
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**asked, **streaming)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == text
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].choices[0].finish_reason == "length"
    assert last.usage.total_tokens == read + written
    assert metric(server, "memory_bytes") == held


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        (None, RECITED),
        ("wor", " héx🙂,"),
        (["ld", "x🙂"], " hé"),
        ("worm", RECITED),
        ("d!", RECITED),
    ],
)
def test_a_stream_has_whole_characters_and_nothing_of_a_stop(client, stop, text):
    asked = {"model": "reciter", "prompt": "say:", "max_tokens": 50, "stop": stop}
    choices = [chunk.choices[0] for chunk in client.completions.create(**asked, stream=True)]
    assert "".join(choice.text for choice in choices) == text
    assert len(choices) > 3 and choices[-1].finish_reason == "stop"
    assert client.completions.create(**asked).choices[0].text == text


def test_a_seed_repeats_a_completion(client):
    def texts(seed):
        reply = client.completions.create(model="cached", prompt=["a", "b"], n=2, seed=seed)
        assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
        return [choice.text for choice in reply.choices]

    first = texts(1)
    assert first == texts(1) != texts(2)
    assert len(set(first)) == 4


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [(1, 1, [0.5, 0.3, 0.2]), (0.5, 1, [25 / 38, 9 / 38, 4 / 38]), (1, 0.7, [5 / 8, 3 / 8, 0])],
)
def test_tokens_are_drawn_by_their_chances(client, tmp_path, temperature, top_p, shares):
    logits = np.full(VOCABULARY, -np.inf, "float32")
    logits[TOKENIZER.encode("abc").ids] = np.log([0.5, 0.3, 0.2])

    def fixed(input_ids):
        return {"logits": tw.asarray(logits)[None, None]}

    tw.publish("fixed", fixed, TOKENS, tokenizer=saved(tmp_path, TOKENIZER), overwrite=True)
    how = {"temperature": temperature, "top_p": top_p, "seed": 0, "max_tokens": 300}
    text = client.completions.create(model="fixed", prompt="a", **how).choices[0].text
    drawn = [text.count(letter) / 300 for letter in "abc"]
    np.testing.assert_allclose(drawn, shares, atol=0.07)
    assert (drawn[2] == 0) == (shares[2] == 0)


def test_a_longer_text_needs_no_new_plan(server, client, tmp_path):
    def counting(input_ids, past_key_values):
        """Exporters count positions on from the length of the cache."""
        seen, new = tw.shape(past_key_values[0]["key"])[2], tw.shape(input_ids)[1]
        mask = tw.ones((1, seen + new), dtype=tw.int64)
        return cached_decoder(input_ids, mask, tw.arange(seen, seen + new)[None], past_key_values)

    folder = saved(tmp_path, TOKENIZER)
    tw.publish("counting", counting, TOKENS, CACHED_SPECS[-1], tokenizer=folder)
    before = metric(server, "plans_made_total")
    reply = client.completions.create(model="counting", prompt="the", max_tokens=30, temperature=0)
    assert reply.choices[0].text == greedy("the", 30)[0]
    assert metric(server, "plans_made_total") - before < 10


def test_a_completion_ends_with_the_context(client):
    reply = client.completions.create(model="cached", prompt=[1] * 398, temperature=0)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (400, "length")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"messages": [{"role": "user", "content": "a" * 400}]}, "from 1 to 399 tokens"),
        ({"messages": [{"role": "tool", "content": ""}]}, "chat template: no tools here"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only be text"),
        ({"messages": []}, "must not be empty"),
        ({"temperature": -1, "stream": True}, "temperature: must be from 0 to 2"),
        ({"presence_penalty": 1}, "presence_penalty is not offered"),
    ],
)
def test_a_bad_request_is_told_why(client, options, message):
    asked = {"model": "cached", "messages": [{"role": "user", "content": "a"}], **options}
    with pytest.raises(openai.BadRequestError, match=message):
        client.chat.completions.create(**asked)


def test_a_decoder_gives_no_embeddings(client):
    with pytest.raises(openai.BadRequestError, match="gives no embeddings"):
        client.embeddings.create(model="plain", input="a")


@pytest.mark.slow
def test_a_template_that_takes_all_memory_fails_alone(server, tmp_path):
    config = {"chat_template": "{% for a in range(1000000000) %}{{ a }}{% endfor %}"}
    folder = saved(tmp_path, TOKENIZER, {"tokenizer_config.json": config})
    tw.publish("greedy", reciter, TOKENS, tokenizer=folder)
    messages = [{"role": "user", "content": "a"}]
    models = "reciter", "reciter", "greedy", "reciter"
    bodies = [{"model": model, "messages": messages} for model in models]
    replies = exchange(server, [request_bytes("/v1/chat/completions", body) for body in bodies])
    assert "chat template: " in replies.pop(2)["error"]["message"]
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == [RECITED] * 3
