"""Between messages and tokens: a model's tokenizer and its chat template."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

Message = dict[str, str]

# GGUF's numbers for kinds of token.
CONTROL, USER_DEFINED = 3, 4

# How Llama 3 cuts text before it merges bytes.
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Text:
    tokenizer: Tokenizer
    template: str | None
    # `bos_token` and `eos_token`, as the template spells them.
    marks: Mapping[str, str]
    stops: set[int | None]

    def prompt(self, messages: list[Message]) -> list[int]:
        if self.template is None:
            sys.exit("This model has no chat template; choose one that is tuned for instructions.")
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        written = environment.from_string(self.template).render(
            messages=messages,
            add_generation_prompt=True,
            raise_exception=sys.exit,
            strftime_now=datetime.now().strftime,
            **self.marks,
        )
        return list(self.tokenizer.encode(written, add_special_tokens=False).ids)

    @staticmethod
    def from_folder(folder: Path, stops: int | list[int]) -> "Text":
        stated = json.loads((folder / "tokenizer_config.json").read_bytes())
        file = folder / "chat_template.jinja"
        template = file.read_text("utf-8") if file.exists() else stated.get("chat_template")
        given = {name: stated.get(name) or "" for name in ("bos_token", "eos_token")}
        marks = {name: x if isinstance(x, str) else x["content"] for name, x in given.items()}
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        ends = {
            *([stops] if isinstance(stops, int) else stops),
            tokenizer.token_to_id(marks["eos_token"]),
        }
        return Text(tokenizer, template, marks, ends)

    @staticmethod
    def from_gguf(metadata: Mapping[str, str]) -> "Text":
        def stated(name: str) -> Any:
            return json.loads(metadata.get(f"tokenizer.ggml.{name}", "null"))

        tokens, kinds = stated("tokens"), stated("token_type")
        ids = {token: at for at, token in enumerate(tokens)}
        if metadata["tokenizer.ggml.model"] == "llama":
            tokenizer = _sentence_piece(ids, stated("scores"))
        else:
            tokenizer = _byte_pairs(ids, stated("merges"), metadata.get("tokenizer.ggml.pre"))
        tokenizer.add_tokens(
            [
                AddedToken(token, special=kind == CONTROL, normalized=False)
                for token, kind in zip(tokens, kinds, strict=True)
                if kind in (CONTROL, USER_DEFINED)
            ]
        )
        marks = {f"{end}_token": tokens[stated(f"{end}_token_id")] for end in ("bos", "eos")}
        stops = {stated("eos_token_id"), stated("eot_token_id"), ids.get("<|eot_id|>")}
        return Text(tokenizer, metadata.get("tokenizer.chat_template"), marks, stops)


def _byte_pairs(ids: dict[str, int], merges: list[str], words: str | None) -> Tokenizer:
    cuts: dict[str | None, pre_tokenizers.PreTokenizer] = {
        "smollm": pre_tokenizers.Digits(individual_digits=True),
        "llama-bpe": pre_tokenizers.Split(Regex(LLAMA_3_WORDS), "isolated"),
    }
    if words not in cuts:
        sys.exit(f"This example does not know the pre-tokenizer {words!r}.")
    pairs = [merge.partition(" ")[::2] for merge in merges]
    tokenizer = Tokenizer(models.BPE(ids, pairs, ignore_merges=words == "llama-bpe"))
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=words == "smollm")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([cuts[words], as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentence_piece(ids: dict[str, int], scores: list[float]) -> Tokenizer:
    """Any two tokens merge if they spell a third, and the one with the best score goes first."""
    splits = ((token[:at], token[at:]) for token in ids for at in range(1, len(token)))
    pairs = [(left, right) for left, right in splits if left in ids and right in ids]
    pairs.sort(key=lambda pair: -scores[ids["".join(pair)]])
    tokenizer = Tokenizer(models.BPE(ids, pairs, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer
