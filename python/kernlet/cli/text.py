"""`kernlet run` and `kernlet chat`."""

import sys
from collections.abc import Callable
from itertools import chain
from typing import Annotated

import typer

import kernlet
from kernlet import Error, Generation
from kernlet._model import DEFAULT_MAX_TOKENS
from kernlet._session import Progress
from kernlet._text_files import read_stream, text_of
from kernlet.cli import options
from kernlet.cli.terminal import note, progress_bar, write


def _figures(reply: Generation, device: str) -> str:
    parts = [
        f"prompt: {reply.prompt_tokens} tokens at {reply.prompt_tokens / reply.prompt_seconds:.0f} tokens/s"
    ]
    speed = f" at {(len(reply.ids) - 1) / reply.decode_seconds:.1f} tokens/s" if len(reply.ids) > 1 else ""
    parts.append(
        f"reply: {len(reply.ids)} tokens{speed}"
        + (", cut off by -n" if reply.finish_reason == "length" else "")
    )
    place = f"{kernlet.isa()}, threads: {kernlet.threads()}" if device == "cpu" else device
    return " | ".join([*parts, place])


def _stream(start: Callable[[Progress], Generation], pieces: list[str], device: str) -> None:
    """Prints a reply as it comes and keeps it in `pieces`, then prints its speed, however it ends."""
    with progress_bar("Reading the prompt") as progress:
        reply = start(progress)
        first = next(reply, "")
    try:
        for piece in chain([first], reply):
            pieces.append(piece)
            write(piece)
    finally:
        write("\n")
        if reply.ids:
            note(_figures(reply, device))


def _piped_prompt(model: str | None) -> str:
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    if is_piped and (text := read_stream(sys.stdin.buffer, "the prompt", options.MAX_TEXT_BYTES)):
        return text.removesuffix("\n")
    taken = f" ({model!r:.60} was read as the model)" if model else ""
    raise Error(f"there is no prompt: give one with -p, or on standard input{taken}")


def _read_line() -> str:
    if sys.stdin is None:
        return ""
    if len(line := sys.stdin.buffer.readline(options.MAX_TEXT_BYTES + 1)) > options.MAX_TEXT_BYTES:
        raise Error(f"the message: longer than the limit of {options.MAX_TEXT_BYTES >> 20} MB")
    # A slip of the keys, such as half a deleted character, should not end a conversation.
    return line.decode(sys.stdin.encoding, "ignore") if sys.stdin.isatty() else text_of(line, "the message")


def run(
    model: options.Model = None,
    prompt: Annotated[
        str | None, typer.Option("--prompt", "-p", help="The prompt.", show_default="standard input")
    ] = None,
    max_tokens: options.MaxTokens = DEFAULT_MAX_TOKENS,
    raw: Annotated[bool, typer.Option("--raw", help="Continue the prompt, with no chat template.")] = False,
    temperature: options.Temperature = 0.0,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    precision: options.Precision = options.PrecisionMode.exact,
    device: options.Device = options.DeviceName.cpu,
    kv: options.Kv = options.KvType.f16,
    context: options.Context = None,
    speculate: options.Speculate = True,
) -> None:
    """Answer one prompt."""
    text = _piped_prompt(model) if prompt is None else prompt
    loaded = options.load(model, weights, precision, threads, context, device)
    if not raw and not loaded.tokenizer.has_chat_template:
        note("The model has no chat template, so it continues the prompt.")
        raw = True
    request = text if raw else [{"role": "user", "content": text}]
    sampling = (max_tokens, temperature, top_k, top_p, (), seed)

    def answer(progress: Progress) -> Generation:
        return loaded.generate(
            request, *sampling, context=context, kv=kv.value, speculate=speculate, progress=progress
        )

    _stream(answer, [], device)


def chat(
    model: options.Model = None,
    system: Annotated[str | None, typer.Option(help="A system message to start with.")] = None,
    max_tokens: options.MaxTokens = DEFAULT_MAX_TOKENS,
    temperature: options.Temperature = 0.0,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    precision: options.Precision = options.PrecisionMode.exact,
    device: options.Device = options.DeviceName.cpu,
    kv: options.Kv = options.KvType.f16,
    context: options.Context = None,
    speculate: options.Speculate = True,
) -> None:
    """Hold a conversation in the terminal."""
    loaded = options.load(model, weights, precision, threads, context, device)
    if not loaded.tokenizer.has_chat_template:
        raise Error("the model has no chat template; use `kernlet run --raw` to continue a text")
    if context:
        loaded.session(context, kv.value)  # refuses too long a one before anything is typed

    def answer(messages: list[dict[str, str]], progress: Progress) -> Generation:
        sampling = (max_tokens, temperature, top_k, top_p, (), seed)
        return loaded.generate(
            messages, *sampling, context=context, kv=kv.value, speculate=speculate, progress=progress
        )

    opening = [] if system is None else [{"role": "system", "content": system}]
    messages = list(opening)
    note("Ctrl-C stops a reply, /reset starts again, and /exit or Ctrl-D leaves.")
    while True:
        note("> ", end="")
        line = _read_line()
        question = line.strip()
        if not line or question in ("/exit", "/quit"):
            return
        if question == "/reset":
            messages = list(opening)
        elif question:
            _take_turn(answer, messages, question, device)


def _take_turn(
    answer: Callable[[list[dict[str, str]], Progress], Generation],
    messages: list[dict[str, str]],
    question: str,
    device: str,
) -> None:
    asked = {"role": "user", "content": question}
    pieces: list[str] = []
    try:
        _stream(lambda progress: answer([*messages, asked], progress), pieces, device)
    except KeyboardInterrupt:
        note("Stopped.")
    except Error as error:
        if not sys.stdin.isatty():
            raise
        note(f"kernlet: {error}. /reset starts again.")
    if pieces:
        messages += [asked, {"role": "assistant", "content": "".join(pieces)}]
