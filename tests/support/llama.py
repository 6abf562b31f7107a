"""A real chat server on loopback: llama.cpp's, with a small model that is converted for it here."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
from safetensors.torch import load_file

from support.processes import free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _write_vocabulary(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=config["vocab_size"]).add_to_gguf(writer)


def convert(folder, file):
    """conda-forge's llama.cpp comes without its converter."""
    config = json.loads((Path(folder) / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer, names = (
        gguf.GGUFWriter(file, "llama"),
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
    )
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _write_vocabulary(writer, Path(folder), config)
    for name, weight in load_file(Path(folder) / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring dimensions of a head, where transformers pairs its two halves.
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(weight.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program, model, key):
    """Gives the address."""
    port, log = free_port(), model.with_suffix(".log")
    options = ["--host", "127.0.0.1", "--port", str(port), "--api-key", key, "--offline", "--no-webui"]
    options += ["--threads", "1", "--parallel", "1", "--ctx-size", "512"]
    with log.open("wb") as output:
        server = subprocess.Popen([program, "--model", model, *options], stdout=output, stderr=output)
    try:
        deadline, status = time.monotonic() + 60, None
        while status != 200:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.2)
            with suppress(httpx2.TransportError):
                status = httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()
