"""Runs in LeRobot's own Python, without Kernlet. It answers pickled calls on its standard streams."""

import os
import pickle
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import lerobot
import torch
from diffusers.schedulers import scheduling_ddpm
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

# Up to 0.3, a policy normalizes by itself.
HAS_PROCESSORS = not lerobot.__version__.startswith("0.3.")
_RANDN = torch.randn
_ON_DEVICE = runpy.run_path(str(Path(__file__).with_name("cuda_graph.py")))["on_device"]


def _feature(key: str, shape: list[int]) -> Any:
    kinds = {"action": "ACTION", "observation.state": "STATE", "observation.environment_state": "ENV"}
    return PolicyFeature(FeatureType(kinds.get(key, "VISUAL")), tuple(shape))


def _statistics(shape: list[int]) -> dict[str, Any]:
    is_image = len(shape) == 3
    size = (3, 1, 1) if is_image else shape
    mean = torch.rand(size) / 5 + 0.4 if is_image else torch.randn(size)
    deviation = torch.rand(size) / 10 + 0.2 if is_image else torch.rand(size) + 0.5
    reaches = {"mean": 0, "min": -2.5, "max": 2, "q01": -2, "q99": 1.8, "q10": -1.2, "q90": 1.4}
    return {"std": deviation} | {name: mean + reach * deviation for name, reach in reaches.items()}


class Server:
    def version(self) -> str:
        return f"{lerobot.__version__} on PyTorch {torch.__version__}"

    def create(self, folder: str, shapes: dict[str, list[int]], settings: dict[str, Any]) -> None:
        """Saves a policy with random weights and statistics. `shapes` has the action's and every input's."""
        torch.manual_seed(0)
        features = {key: _feature(key, shape) for key, shape in shapes.items()}
        if mapping := settings.get("normalization_mapping"):
            settings["normalization_mapping"] = {
                key: NormalizationMode(kind) for key, kind in mapping.items()
            }
        config = DiffusionConfig(
            output_features={"action": features.pop("action")},
            input_features=features,
            device="cpu",
            pretrained_backbone_weights=None,
            **settings,
        )
        statistics = {key: _statistics(shape) for key, shape in shapes.items()}
        policy = DiffusionPolicy(config) if HAS_PROCESSORS else DiffusionPolicy(config, statistics)
        # New norms would do nothing, and so hide a mistake.
        for module in policy.modules():
            if isinstance(module, torch.nn.GroupNorm | torch.nn.BatchNorm2d):
                for name, values in module.state_dict().items():
                    if values.is_floating_point():
                        values += (torch.rand_like(values) - 0.5) * (1 if name == "running_var" else 0.5)
        policy.save_pretrained(folder)
        if HAS_PROCESSORS:
            from lerobot.policies.diffusion.processor_diffusion import make_diffusion_pre_post_processors

            for processor in make_diffusion_pre_post_processors(config, statistics):
                processor.save_pretrained(folder)

    def load(self, folder: str, threads: int, device: str = "cpu", options: Sequence[str] = ()) -> None:
        """The options are "graph", for `sample` as a CUDA graph, and "bf16"."""
        if device == "cuda" and not torch.cuda.is_available():
            raise SystemExit("its PyTorch has no CUDA: set KERNLET_LEROBOT_PYTHON to a Python whose has")
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = True
        self._device, self._type = device, torch.bfloat16 if "bf16" in options else torch.float32
        self._policy = DiffusionPolicy.from_pretrained(folder).eval().to(device, self._type)
        if "bf16" in options:
            sinusoid = self._policy.diffusion.unet.diffusion_step_encoder[0]
            sinusoid.register_forward_hook(lambda module, inputs, result: result.to(self._type))
        self._graph = _ON_DEVICE(torch, self._sample, device, True) if "graph" in options else None
        self._before: Callable[[Any], Any] = lambda values: values
        self._after = self._before
        if HAS_PROCESSORS:
            from lerobot.policies.factory import make_pre_post_processors

            self._before, self._after = make_pre_post_processors(
                self._policy.config, folder, preprocessor_overrides={"device_processor": {"device": device}}
            )

    def denoise(self, x: Any, timestep: int, condition: Any) -> Any:
        unet = self._policy.diffusion.unet
        return unet(torch.tensor(x)[None], torch.tensor([timestep]), torch.tensor(condition)[None])[0].numpy()

    def sample(self, condition: Any, noise: Any, step_noise: Any = ()) -> Any:
        if self._graph:
            return self._graph(condition, noise)
        given = self._use_noise(noise, step_noise)
        return self._policy.diffusion.conditional_sample(1, self._batch(condition), **given)[0].cpu().numpy()

    def _sample(self, condition: Any, noise: Any) -> Any:
        given, first = (tensor.to(self._type)[None] for tensor in (condition, noise))
        return self._policy.diffusion.conditional_sample(1, given, noise=first)[0].float()

    def _batch(self, array: Any) -> Any:
        return torch.tensor(array, device=self._device)[None]

    def act(self, observation: dict[str, Any], noise: Any, step_noise: Any = ()) -> Any:
        batch = {}
        for key, value in observation.items():
            tensor = torch.from_numpy(value).to(self._device)
            batch[key] = (tensor.permute(2, 0, 1) / 255 if tensor.dtype == torch.uint8 else tensor)[None]
        given = self._use_noise(noise, step_noise)
        return self._after(self._policy.select_action(self._before(batch), **given))[0].numpy()

    def reset(self) -> None:
        self._policy.reset()

    def export_unet(self, path: str, x: Any, condition: Any) -> None:
        example = (torch.tensor(x)[None], torch.tensor([0]), torch.tensor(condition)[None])
        names = ["x", "timestep", "condition"]
        torch.onnx.export(self._policy.diffusion.unet, example, path, input_names=names, dynamo=False)

    def _use_noise(self, noise: Any, step_noise: Any) -> dict[str, Any]:
        """Neither DDPM nor an older LeRobot takes its noise as an argument."""
        draws, first = iter(step_noise), self._batch(noise)
        scheduling_ddpm.randn_tensor = lambda *_, **__: self._batch(next(draws))
        if HAS_PROCESSORS:
            return {"noise": first}
        torch.randn = lambda *given, **named: first if "size" in named else _RANDN(*given, **named)
        return {}


def main() -> None:
    # Whatever the libraries print must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    server = Server()
    torch.set_grad_enabled(False)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        with torch.inference_mode(method in ("denoise", "sample", "act")):
            pickle.dump(getattr(server, method)(*arguments), answers)
        answers.flush()


if __name__ == "__main__":
    main()
