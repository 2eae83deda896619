"""A language model's weights and tokenizer."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, overload

from kernlet import _core
from kernlet._arguments import Array, Tensor, choice, format_name, optional_whole, target_format
from kernlet._core import Error
from kernlet._decoding import Alone, KeptSession, Together
from kernlet._generation import Generation, Sampling
from kernlet._hub import Source, lasting, locate
from kernlet._session import Progress, Session, step
from kernlet._tokenizer import Messages, Tokenizer

DEFAULT_MAX_TOKENS = 256
# A session takes memory only as it fills, so one that may serve the next call starts with room for it.
_FIRST_CONTEXT = 4096
# For each token of the context. In most text, a token is three to five.
_CHARACTERS_TRIED = 12


def _is_list_of_prompts(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], Sequence)


class LanguageModel:
    """From a GGUF file, a Hugging Face folder, a hub id, or "hub-id:file.gguf".

    `weights` converts the matrices at load, to "q8_0", "q4_0", "f32", "f16" or "bf16"; "int8" is "q8_0",
    and None keeps the stored formats. Mamba also runs with `device="cuda"`. Any number of threads may run
    sessions of one model. It pickles as its source and options, and is loaded again from those.
    """

    def __init__(
        self,
        source: Source,
        weights: str | None = None,
        precision: str = "exact",
        device: str = "cpu",
        *,
        progress: Progress | None = None,
    ) -> None:
        place = choice("LanguageModel", "device", device, _core.Device)
        mode = choice("LanguageModel", "precision", precision, _core.Precision)
        if weights is not None:
            weights = target_format("LanguageModel", "weights", weights)
        self._path = locate(source)
        self._model = _core.LanguageModel.load(self._path, weights, mode, place, progress)
        self._origin = (lasting(source), weights, precision, device)
        # The session of the last reply. A deque, since threads can take from one and add to it at once.
        self._spare: deque[KeptSession] = deque(maxlen=1)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The one in the model's files. It is loaded on first use."""
        tokenizer = Tokenizer(self._path)
        tokenizer._origin = self._origin[:1]
        return tokenizer

    @property
    def family(self) -> str:
        """Its `model_type` in transformers, such as "llama"."""
        return str(self._model.info.family)

    @property
    def vocab_size(self) -> int:
        """How many logits a token gives."""
        return int(self._model.info.vocab_size)

    @property
    def hidden_size(self) -> int:
        """The width of an embedding, and of a hidden state."""
        return int(self._model.info.hidden_size)

    @property
    def layers(self) -> int:
        """How many it has."""
        return int(self._model.info.layers)

    @property
    def trained_context(self) -> int:
        """The most tokens that it was trained on. Mamba has no such length, and gives 2**63 - 1."""
        return int(self._model.info.trained_context)

    @property
    def weight_bytes(self) -> int:
        """The memory that its matrices take."""
        return int(self._model.info.weight_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._origin

    def __repr__(self) -> str:
        size = f"{self.layers} layers of {self.hidden_size}, {self.weight_bytes / 1e6:.0f} MB"
        return f"<LanguageModel {self.family}, {size}>"

    def session(self, context: int | None = None, kv: str = "f16") -> Session:
        """A new sequence of up to `context` tokens: by default 4096, or the trained length if less.

        `kv` is how it keeps keys and values: "f32", "f16" or "int8". Mamba keeps none, and by default has
        no limit.
        """
        return Session(self._model, context, kv)

    def step(self, sessions: Sequence[Session], ids: Tensor) -> Array:
        """Appends one token to each session, sharing each read of the weights. Returns [sessions, vocab]."""
        return step(self._model, sessions, ids)

    @overload
    def generate(  # type: ignore[overload-overlap]  # a str is also a sequence of them
        self,
        prompt_or_messages: str | Messages,
        max_tokens: int = ...,
        temperature: float = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        stop: str | Iterable[str] = ...,
        seed: int | None = ...,
        *,
        context: int | None = ...,
        kv: str = ...,
        speculate: bool = ...,
        progress: Progress | None = ...,
    ) -> Generation: ...

    @overload
    def generate(
        self,
        prompt_or_messages: Sequence[str | Messages],
        max_tokens: int = ...,
        temperature: float = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        stop: str | Iterable[str] = ...,
        seed: int | None = ...,
        *,
        context: int | None = ...,
        kv: str = ...,
        speculate: bool = ...,
        progress: Progress | None = ...,
    ) -> list[Generation]: ...

    def generate(
        self,
        prompt_or_messages: Any,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        stop: str | Iterable[str] = (),
        seed: int | None = None,
        *,
        context: int | None = None,
        kv: str = "f16",
        speculate: bool = True,
        progress: Progress | None = None,
    ) -> Generation | list[Generation]:
        """Yields text that continues a string, or that answers messages put in the model's chat template.

        It ends at an end token, before a `stop` string, or after `max_tokens`. The context is by default
        as long as that needs, up to the trained length; if it fills, the iterator raises `Error`.

        A list of prompts gives a list of iterators, which advance together. For one prompt, what it shares
        with the last call is not read again, and `speculate` checks several guessed tokens in a step.
        None of that changes the text.
        """
        if not isinstance(stop, str) and isinstance(stop, Iterable):
            stop = tuple(stop)
        sampling = Sampling(max_tokens, temperature, top_k, top_p, stop, seed)
        context, kv = optional_whole("generate", "context", context), format_name("generate", "kv", kv)
        if not _is_list_of_prompts(prompt_or_messages):
            reply = self._reply(prompt_or_messages, sampling, context)
            kept = self._spare_or_new(reply, context, kv)
            reply._start(Alone(kept, self._spare.append, speculate, progress))
            return reply
        replies: list[Generation] = []
        for index, prompt in enumerate(prompt_or_messages):
            try:
                replies.append(self._reply(prompt, sampling, context))
            except Error as error:
                raise Error(f"prompt {index}: {error}") from None
        together = Together(
            replies, lambda reply: self._new(context or self._needed(reply), kv), self.step, progress
        )
        for reply in replies:
            reply._start(together)
        return replies

    def _reply(self, given: str | Messages, sampling: Sampling, context: int | None) -> Generation:
        prompt = self._encode(given, self.trained_context if context is None else context)
        return Generation(
            self.vocab_size, self.tokenizer, prompt, isinstance(given, str) and bool(given), sampling
        )

    def _needed(self, reply: Generation) -> int:
        return min(len(reply._prompt) + reply._max_tokens, self.trained_context)

    def _new(self, context: int, kv: str) -> KeptSession:
        return KeptSession(self.session(context, kv), kv, self.family != "mamba")

    def _spare_or_new(self, reply: Generation, context: int | None, kv: str) -> KeptSession:
        lowest, highest = context or self._needed(reply), context or self.trained_context
        with suppress(IndexError):
            spare = self._spare.pop()
            if spare.kv == kv and lowest <= spare.session.context <= highest:
                return spare
            del spare  # so that its memory is free for the next
        return self._new(min(max(_FIRST_CONTEXT, lowest + lowest // 2), highest), kv)

    def _encode(self, prompt: str | Messages, limit: int) -> list[int]:
        if not isinstance(prompt, Sequence):
            raise Error(f"got {prompt!r:.60}; expected a string, a list of messages, or a list of either")
        tokenizer, is_text = self.tokenizer, isinstance(prompt, str)
        text = prompt if isinstance(prompt, str) else tokenizer.apply_chat_template(prompt)
        # Tokenizing takes a second and 200 MB for each megabyte, so the start of a long text is tried first.
        length = _CHARACTERS_TRIED * max(limit, _FIRST_CONTEXT)
        while length < len(text):
            if (count := len(tokenizer.encode(text[:length]))) > 2 * limit:
                raise Error(f"the context is full: over {count} tokens of prompt do not fit in {limit}")
            length *= 4
        if not (text or is_text):
            raise Error("the chat template made no text of the messages")
        ids = tokenizer.encode(text, add_special_tokens=is_text) or tokenizer._start_of_text()
        if len(ids) > limit:
            raise Error(f"the context is full: {len(ids)} tokens of prompt do not fit in {limit}")
        return ids
