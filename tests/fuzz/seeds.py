"""The files that fuzzing starts from: the tests' checkpoints, made as small as they can be."""

import re
import shutil

import gguf
import ml_dtypes
import numpy as np

from checkpoints import CONFIGS, LLAMA3_SCALING, Checkpoint, stack_experts
from kernlet.bench.workloads.random_blocks import BLOCK_FORMATS, random_rows
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors, write_mamba_gguf
from mambas import small_mamba
from policy_checkpoints import PolicyCheckpoint
from text_models import GGUF_VOCABULARY

_SMALL = {"vocab_size": 5, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
_SMALL |= {"n_embd": 32, "n_layer": 1, "n_positions": 8}


def _header(path):
    data = path.read_bytes()
    if path.suffix == ".safetensors":
        return data[8 : 8 + int.from_bytes(data[:8], "little")]
    return data[: gguf.GGUFReader(path).data_offset] if path.suffix == ".gguf" else data


def _packed(folder):
    """In the form that as_folder() reads. It empties the folder."""
    files = b"".join(
        b"\n#FILE %s\n%s" % (path.name.encode(), _header(path)) for path in sorted(folder.iterdir())
    )
    shutil.rmtree(folder)
    folder.mkdir()
    return files


def _small(family, **changes):
    return Checkpoint.random(
        family, **{key: _SMALL[key] for key in _SMALL.keys() & CONFIGS[family]} | changes
    )


def _blocks(format, rows):
    stored = random_rows(np.random.default_rng(0), format, rows, 256, 0.1)
    return stored, gguf.GGMLQuantizationType[format.upper()]


def gguf_files(folder):
    file = _small("llama").as_gguf()
    for format in BLOCK_FORMATS:
        file.tensors = {"norm": np.ones(3, np.float16), "matrix": _blocks(format, 2)}
        yield file.save(folder / "model.gguf").read_bytes()
    lists = {key: value[:4] for key, value in GGUF_VOCABULARY.items() if not isinstance(value, int)}
    file.metadata |= lists | {"general.alignment": 8, "nested": [[1], [2.5]], "flag": True}
    yield file.save(folder / "model.gguf").read_bytes()
    file.save(folder / "split.gguf", split_max_tensors=1)
    yield min(folder.glob("split-*")).read_bytes()


def safetensors_files(folder):
    for dtype in (np.float32, np.float16, ml_dtypes.bfloat16, np.int64):
        shapes = {"scalar": (), "empty": (0, 2), "matrix": (2, 3)}
        tensors = {name: np.ones(shape, dtype) for name, shape in shapes.items()}
        yield (Checkpoint({}, tensors).save(folder) / "model.safetensors").read_bytes()
    (folder / "model.safetensors").unlink()
    yield _packed(Checkpoint({}, tensors).save(folder, shards=2))


def language_models(folder):
    for family in CONFIGS:
        checkpoint = _small(family)
        yield _packed(checkpoint.save(folder))
        checkpoint.as_gguf().save(folder / "model.gguf")
        yield _packed(folder)
    yield _packed(_small("llama", attention_bias=True, mlp_bias=True).save(folder, shards=2))
    windows = {"use_sliding_window": True, "sliding_window": 2}
    yield _packed(_small("qwen2", max_window_layers=0, **windows).save(folder))
    yield _packed(_small("smollm3", no_rope_layers=[0], **windows).save(folder))
    yield _packed(_small("gemma3", rope_parameters={"full_attention": LLAMA3_SCALING}).save(folder))
    _small("llama").as_gguf().save(folder / "model.gguf", split_max_tensors=7)
    yield _packed(folder)

    checkpoint = _small("gemma3", sliding_window_pattern=1, layer_types=["sliding_attention"])
    inner = {f"language_model.{name}": tensor for name, tensor in checkpoint.tensors.items()}
    yield _packed(Checkpoint({"model_type": "gemma3", "text_config": checkpoint.config}, inner).save(folder))
    checkpoint = _small("olmoe")
    stacked = stack_experts(checkpoint.tensors)
    gate, up, down = (
        stacked.pop(f"model.layers.0.mlp.experts.{part}_proj.weight") for part in ("gate", "up", "down")
    )
    stacked |= {"model.layers.0.mlp.experts.gate_up_proj": np.concatenate([gate, up], 1)}
    yield _packed(
        Checkpoint(checkpoint.config, stacked | {"model.layers.0.mlp.experts.down_proj": down}).save(folder)
    )
    file = _small("llama", intermediate_size=256).as_gguf()
    for format in BLOCK_FORMATS:
        file.tensors["blk.0.ffn_down.weight"] = _blocks(format, 32)
        file.save(folder / "model.gguf")
        yield _packed(folder)

    mamba = small_mamba(vocab_size=5, hidden_size=32, num_hidden_layers=1)
    yield _packed(mamba.save(folder))
    yield _packed(small_mamba(**mamba.config | {"use_bias": True}).save(folder))
    write_mamba_gguf(folder / "model.gguf", mamba.config)
    yield _packed(folder)


def policies(folder):
    save_tensors(
        flow_tensors(action=3, condition=5, hidden=32, time=4, layers=1), folder / "head.safetensors"
    )
    yield _packed(folder)
    checkpoint = PolicyCheckpoint.random()
    yield _packed(checkpoint.save(folder))
    checkpoint.config |= {"noise_scheduler_type": "DDIM", "beta_schedule": "linear", "beta_end": 0.02}
    checkpoint.config |= {"num_train_timesteps": 10, "prediction_type": "sample", "clip_sample_range": 1.0}
    pipelines = checkpoint.pipelines()
    renames = {"rename_map": {"joints": "observation.state"}}
    pipelines["pre"].insert(0, {"registry_name": "rename_observations_processor", "config": renames})
    yield _packed(checkpoint.save(folder, pipelines))
    checkpoint = PolicyCheckpoint.random(camera=True)
    for sizes in ({"crop_shape": [34, 33]}, {"resize_shape": [50, 44], "crop_ratio": 0.8}):
        checkpoint.config |= sizes
        yield _packed(checkpoint.save(folder))
    checkpoint.config["use_group_norm"] = False
    for name, gain in list(checkpoint.tensors.items()):
        if "backbone" in name and name.endswith("weight") and gain.ndim == 1:
            checkpoint.tensors |= {
                name.replace("weight", f"running_{part}"): gain for part in ("mean", "var")
            }
    yield _packed(checkpoint.save(folder))


def _with_options(seeds):
    return lambda folder: (
        bytes([choice]) + seed for index, seed in enumerate(seeds(folder)) for choice in (0, index + 1)
    )


SEEDS = {
    "gguf": gguf_files,
    "safetensors": safetensors_files,
    "language_model": _with_options(language_models),
    "policy": _with_options(policies),
}


def dictionary(sources):
    """The keys and names that the code looks for, which a fuzzer would seldom hit upon."""
    words = {word for path in sources for word in re.findall(r'"([\w.]{3,50})"', path.read_text())}
    values = ["null", "true", "-1", "1e400", "18446744073709551615", "4294967296", "[]", "{}", r"\x22\x22"]
    members = [rf"\x22{word}\x22:{value}," for word in words for value in ("1", "[0]")]
    return "".join(f'"{entry}"\n' for entry in sorted([*words, *values, *members]))
