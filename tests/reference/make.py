"""Writes the small checkpoints beside this file, and Transformers' logits for them.

Needs the `bench` extra. The tests read what it wrote, so they need no PyTorch.
"""

from pathlib import Path

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

import c2c_jax

HERE = Path(__file__).parent
VOCABULARY = 320
GPT2 = {"vocab_size": VOCABULARY, "n_positions": 256, "n_embd": 16, "n_layer": 2, "n_head": 2}
GPT2 |= {"bos_token_id": 0, "eos_token_id": 0}
VARIANTS = {
    "plain": GPT2Config(**GPT2),
    "unusual": GPT2Config(
        **GPT2,
        activation_function="relu",
        layer_norm_epsilon=1e-2,
        n_inner=24,
        scale_attn_by_inverse_layer_idx=True,
        scale_attn_weights=False,
        tie_word_embeddings=False,
    ),
    "llama": LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=24,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        rms_norm_eps=1e-2,
        rope_parameters={"rope_type": "default", "rope_theta": 50.0},
    ),
}
LLAMA3_ROTARY = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0}
LLAMA3_ROTARY |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_ROTARY |= {"original_max_position_embeddings": 16}


def main():
    torch.manual_seed(0)
    tokens = torch.randint(VOCABULARY, (12,))
    reference = {"tokens": tokens.numpy()}
    for name, config in VARIANTS.items():
        model = AutoModelForCausalLM.from_config(config).eval()
        with torch.no_grad():
            # Fresh biases are 0 and fresh norms 1, which would hide a mix-up among them.
            for parameter in model.parameters():
                parameter.add_(0.3 * torch.randn_like(parameter))
            if name == "unusual":
                model.bfloat16().save_pretrained(HERE / name, max_shard_size="12KB")
            else:
                model.save_pretrained(HERE / name)
            reference[name] = model.float()(tokens[None]).logits[0].numpy()
        (HERE / name / "generation_config.json").unlink()

    # With Llama 3's scaling, which here interpolates one frequency and divides the other.
    scaled = AutoModelForCausalLM.from_pretrained(HERE / "llama", rope_parameters=LLAMA3_ROTARY)
    with torch.no_grad():
        reference["llama3"] = scaled(tokens[None]).logits[0].numpy()
    np.savez(HERE / "logits.npz", **reference)

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator((u.text for u in c2c_jax.read("demo:train")), VOCABULARY)
    for name in ("plain", "llama"):
        tokenizer.save(str(HERE / name / "tokenizer.json"), pretty=False)
    tokenizer.save_model(str(HERE / "unusual"))


if __name__ == "__main__":
    main()
