"""Train steps, the training loop, batching, checkpoints and summaries."""
