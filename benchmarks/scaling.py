"""Times loading, tokenizing and generating at a usual size and at ten times that, beside the work."""

import itertools
import random
import string
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import gguf

import kernlet
from kernlet.bench.workloads.random_models import SHAPES, Shape, write_model

USUAL = SHAPES["135m"]
PROMPT_TOKENS, REPLY_TOKENS, REPEATS = 500, 32, 5
# For each thing measured, its seconds and its amount of work.
Figures = dict[str, tuple[float, float]]


def seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        kept = call()
        elapsed = time.perf_counter() - start
        del kept
        return elapsed

    return median(once() for _ in range(REPEATS))


def write_vocabulary(path: Path, size: int, kind: str) -> int:
    """Every word of one letter, then of two, and so on. Gives how many letters they hold."""
    words = (
        "".join(word)
        for length in itertools.count(1)
        for word in itertools.product(string.ascii_lowercase, repeat=length)
    )
    tokens = ["<unk>", "<s>", "Ġ", "▁", *itertools.islice(words, size - 4)]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(kind)
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_eos_token_id(1)
    writer.add_token_scores([-float(index) for index in range(size)])
    writer.add_token_merges([f"{word[:-1]} {word[-1]}" for word in tokens[30:]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return sum(map(len, tokens))


def texts(words: int) -> Iterator[str]:
    """Each word is a token, and so is each space. They differ, so that no prompt is read from the last."""
    for generator in map(random.Random, itertools.count()):
        yield " ".join("".join(generator.choices(string.ascii_lowercase, k=2)) for _ in range(words))


def measure(folder: Path, shape: Shape, tokens: int) -> Figures:
    figures: Figures = {}
    path = folder / "model.gguf"
    for kind, name in (("llama", "SentencePiece"), ("gpt2", "BPE")):
        letters = write_vocabulary(path, shape.vocabulary, kind)
        figures[f"load a {name} tokenizer"] = seconds(lambda: kernlet.Tokenizer(path)), letters
    tokenizer, prompts = kernlet.Tokenizer(path), texts(tokens // 2)
    # One prompt is too quick to time.
    long = next(texts(50 * tokens))
    figures["tokenize"] = seconds(lambda: tokenizer.encode(long)), len(long)

    write_model(path, shape, "q4_0")
    figures["load the model"] = seconds(lambda: kernlet.LanguageModel(path)), path.stat().st_size
    model = kernlet.LanguageModel(path)
    model.tokenizer = tokenizer
    replies = []
    for _ in range(REPEATS):
        replies.append(model.generate(next(prompts), REPLY_TOKENS, speculate=False))
        "".join(replies[-1])
    keys = shape.hidden // shape.heads * shape.kv_heads
    products = shape.hidden * (2 * shape.hidden + 2 * keys + 3 * shape.ffn)
    # Attention is in f32, where an instruction does a quarter of the multiplications that it does in int8.
    attention = 4 * shape.hidden * tokens
    multiplications = shape.layers * tokens * (products + attention) + shape.vocabulary * shape.hidden
    figures["read the prompt"] = median(reply.prompt_seconds for reply in replies), multiplications
    step = median(reply.decode_seconds / (len(reply.ids) - 1) for reply in replies)
    figures["decode a token"] = step, model.weight_bytes + shape.layers * tokens * 4 * keys
    return figures


def main() -> None:
    # Its tensors are so small that only their number counts.
    narrow = Shape(64, 400, 64, 2, 2, 1000)
    pairs = {
        "prompt": (USUAL, USUAL, 10),
        "vocabulary": (USUAL, replace(USUAL, vocabulary=10 * USUAL.vocabulary), 1),
        "tensors": (USUAL, replace(USUAL, layers=10 * USUAL.layers), 1),
        "small tensors": (narrow, replace(narrow, layers=10 * narrow.layers), 1),
    }
    print("| Ten times the | To | Usual, ms | Then, ms | Time grows | Work grows |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (small, large, factor) in pairs.items():
            before = measure(Path(folder), small, PROMPT_TOKENS)
            for step, (elapsed, work) in measure(Path(folder), large, factor * PROMPT_TOKENS).items():
                usual, usual_work = before[step]
                if work > 1.1 * usual_work or (name, step) == ("vocabulary", "tokenize"):
                    times = f"{1e3 * usual:.1f} | {1e3 * elapsed:.1f} | {elapsed / usual:.1f}x"
                    print(f"| {name} | {step} | {times} | {work / usual_work:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
