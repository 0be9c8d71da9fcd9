"""The TRELLIS.2 texture networks in plain PyTorch, their checkpoints, and feedback adapters."""
