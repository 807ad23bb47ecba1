"""Writes a Llama of Hugging Face's as a GGUF file, with SmolLM's kind of tokenizer.

as_gguf.py FOLDER FILE TYPE
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (lets safetensors read bfloat16)
from safetensors.numpy import load_file


def write(folder, path, type):
    config, vocabulary, settings = (
        json.loads(Path(folder, f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    ids, controls = vocabulary["model"]["vocab"], {x["content"] for x in vocabulary["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in controls else 1 for token in tokens])
    writer.add_token_merges(vocabulary["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in load_file(Path(folder, "model.safetensors")).items():
        array = stored.astype("float32")
        if "q_proj" in name or "k_proj" in name:
            array = array.reshape(-1, 2, half, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        own = gguf.GGMLQuantizationType[type if array.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(array, own), raw_dtype=own
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(*sys.argv[1:])
