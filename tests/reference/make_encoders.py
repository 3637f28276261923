"""Writes the small encoders in `encoders/`, and Transformers' hidden states for them.

It needs the `bench` extra. The tests read its output, so they need no PyTorch.
"""

from pathlib import Path

import numpy as np
import torch
from tokenizers.implementations import BertWordPieceTokenizer
from tokenizers.processors import BertProcessing
from transformers import AutoModel, BertConfig, DistilBertConfig, RobertaConfig

import c2c_jax

DIRECTORY = Path(__file__).parent / "encoders"
VOCABULARY_SIZE = 300
SIZES = {
    "vocab_size": VOCABULARY_SIZE,
    "max_position_embeddings": 34,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "hidden_size": 16,
}
CONFIGS = {
    "bert": BertConfig(**SIZES | {"num_hidden_layers": 1}, intermediate_size=24),
    "roberta": RobertaConfig(**SIZES, intermediate_size=24, layer_norm_eps=1e-2),
    "distilbert": DistilBertConfig(**SIZES, hidden_dim=24),
}


def main():
    torch.manual_seed(0)
    token_ids = torch.randint(5, VOCABULARY_SIZE, (12,))
    expected = {"token_ids": token_ids.numpy()}
    for name, config in CONFIGS.items():
        model = AutoModel.from_config(config).eval()
        with torch.no_grad():
            # Initial biases are 0 and norm scales 1, which would hide a swap among them.
            for parameter in model.parameters():
                parameter.add_(0.2 * torch.randn_like(parameter))
            expected[name] = model(token_ids[None])[0][0].numpy()
        model.save_pretrained(DIRECTORY / name)
    np.savez(DIRECTORY / "hidden_states.npz", **expected)

    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator((u.text for u in c2c_jax.read("demo:train")), VOCABULARY_SIZE)
    end, start = ((token, tokenizer.token_to_id(token)) for token in ("[SEP]", "[CLS]"))
    tokenizer.post_processor = BertProcessing(end, start)
    tokenizer.save(str(DIRECTORY / "bert" / "tokenizer.json"), pretty=False)


if __name__ == "__main__":
    main()
