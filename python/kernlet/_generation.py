"""One reply: from logits to tokens, and from those to text."""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernlet import _core
from kernlet._arguments import Array, optional_real, optional_whole, real, whole
from kernlet._core import Error
from kernlet._tokenizer import TextStream, Tokenizer


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float | None
    stop: str | Iterable[str]
    seed: int | None


class _StopStrings:
    """Holds back text for as long as it could turn out to be the start of a stop string."""

    def __init__(self, stop: str | Iterable[str]) -> None:
        self._stops = [stop] if isinstance(stop, str) or not isinstance(stop, Iterable) else list(stop)
        if not all(isinstance(text, str) and text for text in self._stops):
            raise Error(f"generate: stop is {stop!r:.60}; expected strings that are not empty")
        self.held = ""
        self.found = False

    def push(self, text: str) -> str:
        text = self.held + text
        if starts := [text.index(stop) for stop in self._stops if stop in text]:
            self.held, self.found = "", True
            return text[: min(starts)]
        cuts = (cut for cut in range(len(text)) if any(stop.startswith(text[cut:]) for stop in self._stops))
        cut = next(cuts, len(text))
        self.held = text[cut:]
        return text[:cut]


class Generation(Iterator[str]):
    """What `LanguageModel.generate` returns: an iterator over pieces of text, with figures so far."""

    def __init__(
        self,
        vocab_size: int,
        tokenizer: Tokenizer,
        prompt: list[int],
        continues_text: bool,
        sampling: Sampling,
    ) -> None:
        self._max_tokens = whole("generate", "max_tokens", sampling.max_tokens)
        if self._max_tokens < 0:
            raise Error(f"generate: max_tokens is {self._max_tokens}; expected 0 or more")
        if not prompt:
            raise Error("generate: the prompt is empty, and the model has no token that starts a text")
        seed = (
            secrets.randbits(64)
            if sampling.seed is None
            else whole("generate", "seed", sampling.seed, bits=65) % 2**64
        )
        top_k = optional_whole("generate", "top_k", sampling.top_k)
        top_p = optional_real("generate", "top_p", sampling.top_p)
        temperature = real("generate", "temperature", sampling.temperature)
        self._sampler = _core.Sampler(vocab_size, temperature, top_k, top_p, seed)

        self._prompt, self._stop_ids = prompt, tokenizer.stop_ids
        self._stream, self._stops = TextStream(tokenizer, continues_text), _StopStrings(sampling.stop)
        self._pieces: deque[str] = deque()
        self._error: Error | None = None
        # Makes one token or more. It is None again once the reply has ended.
        self._advance: Callable[[Generation], None] | None = None

        #: How many tokens of prompt an earlier call had read, how many more were, and how long that took.
        self.reused_tokens = 0
        self.prompt_tokens = len(prompt)
        self.prompt_seconds = 0.0
        #: The tokens generated, which may be ahead of the text. The first comes with the prompt;
        #: `decode_seconds` is for the others.
        self.ids: list[int] = []
        self.decode_seconds = 0.0
        #: How many of them speculation gave, without a step of their own.
        self.guessed_tokens = 0
        #: Once it has ended: "stop" for an end token or a stop string, or "length" for max_tokens.
        self.finish_reason: str | None = None

    def __next__(self) -> str:
        while not self._pieces and self._advance:
            with self._keeping_errors():
                self._advance(self)
        if self._pieces:
            return self._pieces.popleft()
        error, self._error = self._error, None
        raise error or StopIteration

    def _start(self, advance: Callable[["Generation"], None]) -> None:
        if self._max_tokens == 0:
            self._end("length")
        else:
            self._advance = advance

    def _take(self, logits: Array) -> int:
        token: int = self._sampler.sample(logits)
        self.ids.append(token)
        if token not in self._stop_ids:
            self._add_text(self._stops.push(self._stream.push(token)))
        if token in self._stop_ids or self._stops.found:
            self._end("stop")
        elif len(self.ids) == self._max_tokens:
            self._end("length")
        return token

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """An error ends the reply, and is raised once the text before it has been read."""
        try:
            yield
        except Error as error:
            self._error = error
            self._end(None)

    def _add_text(self, text: str) -> None:
        if text:
            self._pieces.append(text)

    def _end(self, reason: str | None) -> None:
        if not self._stops.found:
            self._add_text(self._stops.push(self._stream.flush()) + self._stops.held)
        self.finish_reason, self._advance = reason, None
