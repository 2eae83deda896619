"""Kernlet in place of PyTorch in LeRobot's own evaluation loop, on PushT: python lerobot_eval.py CHECKPOINT.

It needs Kernlet installed beside `lerobot[dataset,pusht]`.
"""

import sys

import numpy as np
import torch
from lerobot.envs.factory import make_env, make_env_config
from lerobot.scripts.lerobot_eval import rollout

import kernlet


class KernletPolicy(torch.nn.Module):
    """What `rollout` asks of a policy, for one environment."""

    def __init__(self, source):
        super().__init__()
        self.policy = kernlet.DiffusionPolicy(source, weights="bf16")

    def reset(self):
        self.policy.reset()

    def select_action(self, batch):
        observation = {key: batch[key][0] for key in self.policy.inputs}
        return torch.from_numpy(self.policy.act(observation, steps=10, scheduler="ddim")[np.newaxis])


def unchanged(values):
    return values


environment = make_env(make_env_config("pusht"), n_envs=1)["pusht"][0]
# Kernlet normalizes by itself, so LeRobot's processors must not.
episode = rollout(
    environment, KernletPolicy(sys.argv[1]), unchanged, unchanged, unchanged, unchanged, seeds=[0]
)
print(f"{episode['reward'].numel()} steps, best reward {episode['reward'].max():.2f}")
