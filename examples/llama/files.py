"""Reads a model from a GGUF file, or from a folder as Hugging Face lays it out."""

import contextlib
import json
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

import tensorwire as tw

from .model import Config
from .text import Text

Loaded = tuple[Config, dict[str, tw.Tensor], Text]

# Parts of a name, each replaced in turn.
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}


def load(model: str) -> Loaded:
    path = Path(model).expanduser()
    if path.is_file() or path.suffix == ".gguf":
        return _from_gguf(path)
    if not path.is_dir() and not model.startswith((".", "/", "~")):
        # A private server reads the working directory, so from there nothing is uploaded.
        path = Path("models", model)
        wanted = ["*.json", "*.jinja", "model*.safetensors"]
        snapshot_download(model, local_dir=path, allow_patterns=wanted)
    return _from_folder(path)


def gguf_name(name: str) -> str:
    for theirs, ours in GGUF_NAMES.items():
        name = name.replace(theirs, ours)
    return name


def _read(file: Path) -> tuple[dict[str, str], dict[str, tw.Tensor]]:
    """Its metadata and tensors. A server that cannot reach the file gets a copy for as long."""
    uri = str(file.resolve(strict=True))
    with contextlib.ExitStack() as cleanup:
        if not tw.io.exists([uri])[0]:
            uri = f"{uuid.uuid4().hex[:8]}-{file.name}"
            tw.io.upload(file, uri)
            cleanup.callback(tw.io.delete, uri)
        return tw.io.CheckpointReader(uri).metadata, tw.io.load(uri)


def _require(subject: str, found: object, *known: object) -> None:
    if found not in known:
        sys.exit(f"This example does not know the {subject} {found!r}.")


def _frequencies(base: float, depth: int) -> NDArray[np.float64]:
    return np.power(float(base), -np.arange(0, depth, 2) / depth)


def _stretched(frequencies: NDArray[np.float64], rope: dict[str, Any]) -> NDArray[np.float64]:
    """Llama 3 slows the pairs that turn less than a few times in its first context."""
    kind = rope.get("rope_type", rope.get("type", "default"))
    _require("kind of rotary positions", kind, "default", "llama3")
    if kind == "default":
        return frequencies
    turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(frequencies * (kept + (1 - kept) / rope["factor"]))


def _from_folder(folder: Path) -> Loaded:
    stated = json.loads((folder / "config.json").read_bytes())
    _require("architecture", stated["model_type"], "llama")
    heads, rope = (
        stated["num_attention_heads"],
        stated.get("rope_parameters") or stated.get("rope_scaling") or {},
    )
    depth = stated.get("head_dim") or stated["hidden_size"] // heads
    base = rope.get("rope_theta") or stated.get("rope_theta", 10_000)
    config = Config(
        layers=stated["num_hidden_layers"],
        heads=heads,
        key_heads=stated.get("num_key_value_heads", heads),
        context=stated["max_position_embeddings"],
        epsilon=stated["rms_norm_eps"],
        frequencies=_stretched(_frequencies(base, depth), rope),
        adjacent_pairs=False,
    )
    shards = [_read(file)[1] for file in sorted(folder.glob("model*.safetensors"))]
    if not shards:
        sys.exit(f"{folder} has no model.safetensors.")
    weights = {gguf_name(name): weight for shard in shards for name, weight in shard.items()}
    return config, weights, Text.from_folder(folder, stated["eos_token_id"])


def _from_gguf(file: Path) -> Loaded:
    metadata, weights = _read(file)
    _require("architecture", metadata.get("general.architecture"), "llama")
    _require("kind of rotary positions", metadata.get("llama.rope.scaling.type"), None, "none")
    _require("count of experts", metadata.get("llama.expert_count"), None, "0")
    heads = int(metadata["llama.attention.head_count"])
    depth = weights["blk.0.attn_q.weight"].shape[0] // heads
    frequencies = _frequencies(float(metadata.get("llama.rope.freq_base", 10_000)), depth)
    config = Config(
        layers=int(metadata["llama.block_count"]),
        heads=heads,
        key_heads=int(metadata.get("llama.attention.head_count_kv", heads)),
        context=int(metadata["llama.context_length"]),
        epsilon=float(metadata["llama.attention.layer_norm_rms_epsilon"]),
        frequencies=frequencies / np.asarray(weights.pop("rope_freqs.weight", 1)),
        adjacent_pairs=True,
    )
    return config, weights, Text.from_gguf(metadata)
