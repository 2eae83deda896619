"""`kernlet perplexity`, by llama.cpp's method so that figures compare."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import kernlet
from kernlet._arguments import Array
from kernlet._text_files import read_text
from kernlet.cli import options
from kernlet.cli.terminal import note, progress_bar, write


def _losses(session: kernlet.Session, chunk: list[int]) -> Array:
    """The negative log-likelihood of each token after the middle of a chunk."""
    middle = len(chunk) // 2
    session.reset()
    session.feed(chunk[:middle])
    logits = session.feed(chunk[middle:-1], all_logits=True)
    logits -= logits.max(axis=1, keepdims=True)
    actual = logits[np.arange(len(logits)), chunk[middle + 1 :]]
    return np.asarray(np.log(kernlet.exp(logits, out=logits).sum(axis=1, dtype=np.float64)) - actual)


def perplexity(
    model: Annotated[str, typer.Argument(help=options.MODEL_HELP)],
    file: Annotated[Path, typer.Argument(help="UTF-8 text.")],
    chunks: Annotated[
        int | None, typer.Option(min=1, help="The most chunks to score.", show_default="all")
    ] = None,
    context: Annotated[int, typer.Option(min=4, help="Tokens in a chunk.")] = 512,
    threads: options.Threads = None,
    weights: options.Weights = None,
    precision: options.Precision = options.PrecisionMode.exact,
    device: options.Device = options.DeviceName.cpu,
    kv: options.Kv = options.KvType.f16,
) -> None:
    """Measure how well a model predicts a text, scoring the second half of each chunk."""
    text = read_text(file, options.MAX_TEXT_BYTES)
    loaded = options.load(model, weights, precision, threads, context, device)
    ids = loaded.tokenizer.encode(text)
    start = loaded.tokenizer.encode("")[:1]
    start = start if start == ids[:1] else []  # the start token, if the model uses one, opens every chunk
    count = min(len(ids) // context, chunks or len(ids))
    if count == 0:
        raise kernlet.Error(
            f"{file} has {len(ids)} tokens; expected at least one chunk of {context} (see --context)"
        )

    session = loaded.session(context, kv.value)
    scored = []
    with progress_bar("Scoring") as progress:
        for index in range(count):
            scored.append(_losses(session, start + ids[index * context + len(start) : (index + 1) * context]))
            progress((index + 1) / count)
    losses = np.concatenate(scored)
    value = np.exp(losses.mean())
    error = value * losses.std() / np.sqrt(len(losses))
    note(f"{len(losses)} tokens scored in {count} chunks of {context}; standard error {error:.4f}")
    write(f"{value:.4f}\n")
