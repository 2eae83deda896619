"""What the commands that load a model have in common."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option

import kernlet
from kernlet._arguments import WeightFormat
from kernlet._hub import locate
from kernlet.cli.terminal import exiting_at_once_on_ctrl_c, note, progress_bar

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Of a prompt, or a text to score: about 8 million tokens.
MAX_TEXT_BYTES = 32 << 20
MODEL_HELP = "A GGUF file, a Hugging Face folder, a hub id, or hub-id:file.gguf."


class PrecisionMode(StrEnum):
    exact = "exact"
    fast = "fast"


class DeviceName(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


class KvType(StrEnum):
    f32 = "f32"
    f16 = "f16"
    int8 = "int8"


def _probability(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise BadParameter(f"{text} is not over 0 and up to 1.")
    return float(text)


Model = Annotated[str | None, Argument(help=MODEL_HELP, show_default=f"{DEFAULT_MODEL}, in q8_0")]
MaxTokens = Annotated[int, Option("--max-tokens", "-n", min=0, help="The most tokens to generate.")]
Temperature = Annotated[float, Option(min=0, help="0 always takes the likeliest token.")]
TopK = Annotated[int | None, Option(min=1, help="Sample among the K likeliest tokens.")]
TopP = Annotated[
    float | None,
    Option(
        parser=_probability,
        metavar="P",
        help="Sample among the likeliest tokens that add up to P, over 0 and up to 1.",
    ),
]
Seed = Annotated[int | None, Option(help="Makes sampling repeatable.")]
Threads = Annotated[int | None, Option(min=1, help="Threads to use.", show_default="the performance cores")]
Weights = Annotated[
    WeightFormat | None,
    Option(case_sensitive=False, help="Convert the weights at load.", show_default="as stored"),
]
Precision = Annotated[
    PrecisionMode, Option(help="fast permits bits that differ between CPUs, or on a GPU between batches.")
]
Device = Annotated[DeviceName, Option(help="cuda runs Mamba alone.")]
Kv = Annotated[KvType, Option(help="How keys and values are kept.")]
Context = Annotated[int | None, Option(min=1, help="The most tokens that the context holds.")]

Speculate = Annotated[bool, Option(help="Check several guessed tokens in a step. The text is the same.")]


def load(
    model: str | None,
    weights: WeightFormat | None,
    precision: PrecisionMode,
    threads: int | None,
    context: int | None,
    device: DeviceName,
) -> kernlet.LanguageModel:
    kernlet.isa()  # a misspelt KERNLET_MAX_ISA should not wait for a download
    kernlet.set_threads(threads or kernlet.threads())
    if model is None:
        model, weights = DEFAULT_MODEL, weights or WeightFormat.q8_0
    with exiting_at_once_on_ctrl_c():
        path = locate(model)
    with progress_bar("Loading") as progress:
        loaded = kernlet.LanguageModel(
            path, weights and weights.value, precision.value, device.value, progress=progress
        )
    if context and context > loaded.trained_context:
        note(f"The model was trained on {loaded.trained_context} tokens; its results get worse past that.")
    return loaded
