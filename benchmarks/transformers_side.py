"""The workload in Transformers on PyTorch: one row for each rank, with no DAA and no DOR."""

import gc
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
import transformers
from torch._dynamo.utils import counters
from torch.nn.utils.rnn import pad_sequence
from workload import TEXT_TOKENS, Cluster, DecodingWork, Size, TrainingWork, measure_seconds

# Includes the slot and rank tokens, and a multiple of 64 as on the other side.
_VOCABULARY = (TEXT_TOKENS // 64 + 4) * 64
_PADDING = -1
# CUDA graphs run a shape once, record it on its second call, and replay it from the third.
_COMPILED_WARM_UP_RUNS = 3

Job = Callable[[], None]


@cache
def find_fastest_precision(device: str) -> torch.dtype:
    """A CPU with no instructions for bfloat16 is many times slower in it."""

    def time_product(dtype: torch.dtype) -> float:
        matrix = torch.randn(768, 768, dtype=dtype)
        return min(measure_seconds(lambda: matrix @ matrix) for _ in range(5))

    dtypes = (torch.bfloat16, torch.float32)
    return min(dtypes, key=time_product) if device == "cpu" else torch.bfloat16


def prepare_job(
    work: TrainingWork | DecodingWork, size: Size, device: str, compile_mode: str | None
) -> Job:
    """Returns a warmed-up job. `compile_mode` is a mode of `torch.compile`, or None for eager.

    In bfloat16 even the optimizer has no float32 copy.
    """
    transformers.logging.set_verbosity_error()
    shape = {"n_layer": size.layers, "n_head": size.heads, "n_embd": size.width}
    config = transformers.GPT2Config(vocab_size=_VOCABULARY, **shape)
    with torch.device(device):
        model = transformers.GPT2LMHeadModel(config).to(find_fastest_precision(device))
    make_job = _make_training_job if isinstance(work, TrainingWork) else _make_decoding_job
    run, graph_count = make_job(model, work, compile_mode), counters["stats"]["unique_graphs"]
    for _ in range(_COMPILED_WARM_UP_RUNS if compile_mode else 1):
        run()
    if compile_mode and counters["stats"]["unique_graphs"] == graph_count:
        raise RuntimeError("torch.compile fell back to eager execution")
    return run


def release_memory() -> None:
    """Frees compiled graphs and cached device memory."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()


def _make_training_job(
    model: transformers.GPT2LMHeadModel, work: TrainingWork, compile_mode: str | None
) -> Job:
    """Tuned beyond `labels=`: logits are computed at target positions only."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 6.25e-5, fused=True)
    batches = [[part.to(model.device) for part in _make_batch(update)] for update in work.updates]

    def compute_loss(
        tokens: torch.Tensor, target_indices: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        hidden = model.transformer(tokens, use_cache=False).last_hidden_state
        logits = model.lm_head(hidden.flatten(end_dim=1)[target_indices])
        return torch.nn.functional.cross_entropy(logits.float(), labels)

    if compile_mode:
        # Batches differ in shape, and a static graph for each would take minutes to compile.
        compute_loss = torch.compile(compute_loss, mode=compile_mode, dynamic=True)

    def run() -> None:
        for batch in batches:
            torch.compiler.cudagraph_mark_step_begin()
            loss = compute_loss(*batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        assert loss.isfinite()

    return run


def _make_batch(clusters: list[Cluster]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Padding is on the right, where a causal model needs no attention mask."""
    rows = [(cluster.source, target) for cluster in clusters for target in cluster.targets]
    tokens = _pad_rows([source + target[:-1] for source, target in rows], "right").clamp(min=0)
    labels = _pad_rows([[_PADDING] * len(source) + target[1:] for source, target in rows], "right")
    (target_indices,) = (labels.flatten() != _PADDING).nonzero(as_tuple=True)
    return tokens, target_indices, labels.flatten()[target_indices]


class _InPlaceStaticCache(transformers.StaticCache):
    """Beam search would reallocate the cache at each step, which invalidates a CUDA graph."""

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        for layer in self.layers:
            for tensor in (layer.keys, layer.values):
                tensor.copy_(tensor.index_select(0, beam_idx))


def _compile_decoding_step(model: transformers.GPT2LMHeadModel, mode: str) -> None:
    """Compiles every step after the prefill, as `generate` does for sampling but not for beams."""
    eager = model.forward
    compiled = torch.compile(eager, mode=mode, dynamic=False)

    @wraps(eager)  # `generate` inspects the signature.
    def forward(**inputs: Any) -> Any:
        return (compiled if inputs["input_ids"].shape[1] == 1 else eager)(**inputs)

    model.forward = forward


def _make_decoding_job(
    model: transformers.GPT2LMHeadModel, work: DecodingWork, compile_mode: str | None
) -> Job:
    rows = [[*source, rank] for source in work.sources for rank in work.rank_tokens]
    tokens = _pad_rows(rows, "left").to(model.device)
    strategy = {"num_beams": work.beams} if work.beams else {"do_sample": True, "top_k": 0}
    static_cache = None
    if compile_mode:
        _compile_decoding_step(model, compile_mode)
        static_cache = _InPlaceStaticCache(model.config, tokens.shape[1] + work.steps)

    def run() -> None:
        if static_cache is not None:
            static_cache.reset()
        output = model.eval().generate(
            tokens.clamp(min=0),
            attention_mask=tokens != _PADDING,
            max_new_tokens=work.steps,
            min_new_tokens=work.steps,
            eos_token_id=work.end_token,
            pad_token_id=work.end_token,
            past_key_values=static_cache,
            disable_compile=True,
            **strategy,
        )
        assert output.cpu().shape == (len(rows), tokens.shape[1] + work.steps)

    return run


def _pad_rows(rows: list[list[int]], side: str) -> torch.Tensor:
    tensors = list(map(torch.tensor, rows))
    return pad_sequence(tensors, batch_first=True, padding_value=_PADDING, padding_side=side)
