"""A pretrained BERT encoder with a new last layer, which classifies texts."""

import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tensorwire as tw
from tensorwire import nn

# From the names of `transformers` to ours, in this order.
RENAMED = {
    r"^embeddings\.(\w+)_embeddings": r"\1",
    r"^embeddings\.LayerNorm": "norm",
    r"^encoder\.layer": "blocks",
    r"attention\.self\.([qkv])\w+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "norm1",
    r"intermediate\.dense": "linear1",
    r"output\.dense": "linear2",
    r"output\.LayerNorm": "norm2",
}


class Classifier(nn.Module):
    def __init__(self, repository: str, classes: int) -> None:
        config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
        width, heads = config["hidden_size"], config["num_attention_heads"]
        inner, eps = config["intermediate_size"], config["layer_norm_eps"]
        self.tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.word = nn.Embedding(config["vocab_size"], width)
        self.position = nn.Embedding(config["max_position_embeddings"], width)
        self.token_type = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, eps)
        self.blocks = [
            nn.TransformerBlock(width, heads, inner, 0, "gelu", eps)
            for _ in range(config["num_hidden_layers"])
        ]
        weights = {}
        for name, array in load_file(hf_hub_download(repository, "model.safetensors")).items():
            for pattern, ours in RENAMED.items():
                name = re.sub(pattern, ours, name)
            if not name.startswith(("pooler.", "embeddings.position_ids")):
                weights[name] = array
        self.load_state_dict(weights)
        self.head = nn.Linear(width, classes)

    def tokens(self, texts: list[str]) -> np.ndarray:
        return np.array([each.ids for each in self.tokenizer.encode_batch(texts)])

    def forward(self, tokens: tw.Tensor) -> tw.Tensor:
        places = self.position.weight[: tokens.shape[1]]
        x = self.norm(self.word(tokens) + self.token_type.weight[0] + places)
        for block in self.blocks:
            x = block(x, key_mask=tokens != 0)
        scores: tw.Tensor = self.head(x[:, 0])
        return scores
