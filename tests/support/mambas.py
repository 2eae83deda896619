"""A small Mamba, with a token for each byte."""

from checkpoints import Checkpoint
from kernlet.bench.workloads.random_heads import MAMBA_130M, mamba_tensors

CONFIG = MAMBA_130M | {"vocab_size": 259, "hidden_size": 64, "num_hidden_layers": 3, "time_step_rank": 4}


def small_mamba(**changes):
    return Checkpoint(CONFIG | changes, mamba_tensors(CONFIG | changes))
