"""Small Diffusion Policies in LeRobot's layouts. tests/oracles has those that LeRobot itself writes."""

import json
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from safetensors.numpy import save_file

STATE, WORLD, CAMERA = "observation.state", "observation.environment_state", "observation.images.top"
CONFIG = {
    "type": "diffusion",
    "n_obs_steps": 2,
    "horizon": 8,
    "n_action_steps": 3,
    "output_features": {"action": {"type": "ACTION", "shape": [2]}},
    "normalization_mapping": {"VISUAL": "MEAN_STD", "STATE": "MIN_MAX", "ACTION": "MIN_MAX"},
    "use_group_norm": True,
    "use_separate_rgb_encoder_per_camera": False,
    "spatial_softmax_num_keypoints": 4,
    "down_dims": [16, 32],
    "kernel_size": 3,
    "diffusion_step_embed_dim": 8,
    "num_inference_steps": 4,
}


def _unet_layers(condition):
    layers = {"diffusion_step_encoder.1": (32, 8), "diffusion_step_encoder.3": (8, 32)}
    layers |= {"down_modules.0.2": (16, 16, 3), "up_modules.0.2": (16, 16, 4), "final_conv.1": (2, 16, 1)}
    normed = {"final_conv.0": (16, 16)}
    levels = {"down_modules.0": (2, 16), "down_modules.1": (16, 32), "mid_modules": (32, 32)}
    for level, (first, out) in (levels | {"up_modules.0": (64, 16)}).items():
        for index, width in enumerate((first, out)):
            normed |= {f"{level}.{index}.conv1": (out, width), f"{level}.{index}.conv2": (out, out)}
            layers[f"{level}.{index}.cond_encoder.1"] = (2 * out, 8 + condition)
            if width != out:
                layers[f"{level}.{index}.residual_conv"] = (out, width, 1)
    for name, shape in normed.items():
        layers |= {f"{name}.block.0": (*shape, 3), f"{name}.block.1": shape[:1]}
    return {f"diffusion.unet.{name}": shape for name, shape in layers.items()}


def _encoder_layers():
    layers = {"backbone.0": (64, 3, 7, 7), "backbone.1": (64,), "pool.nets": (4, 512, 1, 1), "out": (8, 8)}
    for block, (width, out) in enumerate(pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])):
        parts = {"conv1": (out, width, 3, 3), "bn1": (out,), "conv2": (out, out, 3, 3), "bn2": (out,)}
        if width != out:
            parts |= {"downsample.0": (out, width, 1, 1), "downsample.1": (out,)}
        layers |= {f"backbone.{4 + block // 2}.{block % 2}.{name}": shape for name, shape in parts.items()}
    return {f"diffusion.rgb_encoder.{name}": shape for name, shape in layers.items()}


@dataclass
class PolicyCheckpoint:
    config: dict
    tensors: dict
    statistics: dict

    @classmethod
    def random(cls, camera=False):
        """With a camera of 40 x 36, or else an environment state of 5."""
        other = (
            {CAMERA: {"type": "VISUAL", "shape": [3, 40, 36]}}
            if camera
            else {WORLD: {"type": "ENV", "shape": [5]}}
        )
        layers = _unet_layers(2 * (3 + (8 if camera else 5))) | (_encoder_layers() if camera else {})
        random, tensors = np.random.default_rng(0), {}
        for name, shape in layers.items():
            noise = random.standard_normal(shape, np.float32)
            tensors[f"{name}.weight"] = (
                noise * (noise.size / shape[0]) ** -0.5 if shape[1:] else 1 + noise / 4
            )
            if len(shape) < 4 or "backbone" not in name:
                tensors[f"{name}.bias"] = random.standard_normal(shape[0], np.float32) / 4
        statistics = {f"{STATE}.min": [-1, 0, 10], f"{STATE}.max": [3, 512, 20]}
        statistics |= {"action.min": [100, -4], "action.max": [300, -2]}
        if camera:
            tensors["diffusion.rgb_encoder.pool.pos_grid"] = np.float32([[-1, -1], [1, -1], [-1, 1], [1, 1]])
            statistics |= {f"{CAMERA}.mean": [[[0.4]], [[0.5]], [[0.6]]], f"{CAMERA}.std": [[[0.2]]] * 3}
        config = CONFIG | {"input_features": {STATE: {"type": "STATE", "shape": [3]}} | other}
        return cls(config, tensors, {name: np.float32(values) for name, values in statistics.items()})

    def pipelines(self):
        features = self.config["input_features"] | self.config["output_features"]
        settings = {"eps": 1e-8, "features": features, "norm_map": self.config["normalization_mapping"]}
        return {
            stage: [{"registry_name": name, "config": dict(settings), "state_file": "statistics.safetensors"}]
            for stage, name in (("pre", "normalizer_processor"), ("post", "unnormalizer_processor"))
        }

    def save(self, folder, pipelines=None):
        """With `pipelines` in the newer layout, else in the older."""
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=4))
        buffers = {}
        for stage, steps in (pipelines or {}).items():
            (folder / f"policy_{stage}processor.json").write_text(json.dumps({"steps": steps}))
            save_file(self.statistics, folder / "statistics.safetensors")
        for name, values in ({} if pipelines else self.statistics).items():
            key, statistic = name.rsplit(".", 1)
            module = "unnormalize_outputs" if key == "action" else "normalize_inputs"
            buffers[f"{module}.buffer_{key.replace('.', '_')}.{statistic}"] = values
        save_file(self.tensors | buffers, folder / "model.safetensors")
        return folder
