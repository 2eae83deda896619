"""The loop from a prompt to text."""

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kernlet import _core
from kernlet._arguments import optional_real, optional_whole, real, whole
from kernlet._core import Error
from kernlet._session import Progress, Session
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
        session: Session,
        tokenizer: Tokenizer,
        prompt: list[int],
        continues_text: bool,
        sampling: Sampling,
        progress: Progress | None,
    ) -> None:
        self._max_tokens = whole("generate", "max_tokens", sampling.max_tokens)
        if self._max_tokens < 0:
            raise Error(f"generate: max_tokens is {self._max_tokens}; expected 0 or more")
        if not prompt:
            raise Error("generate: the prompt is empty")
        if (needed := session.position + len(prompt)) > session.context:
            raise Error(f"the context is full: {needed} tokens of prompt do not fit in {session.context}")
        seed = (
            secrets.randbits(64)
            if sampling.seed is None
            else whole("generate", "seed", sampling.seed, bits=65) % 2**64
        )
        top_k = optional_whole("generate", "top_k", sampling.top_k)
        top_p = optional_real("generate", "top_p", sampling.top_p)
        temperature = real("generate", "temperature", sampling.temperature)
        self._sampler = _core.Sampler(session._vocabulary, temperature, top_k, top_p, seed)

        #: How many tokens of prompt were read, and how long that took.
        self.prompt_tokens = len(prompt)
        self.prompt_seconds = 0.0
        #: The tokens generated. The first comes with the prompt; `decode_seconds` is for the others.
        self.ids: list[int] = []
        self.decode_seconds = 0.0
        #: Once it has ended: "stop" for an end token or a stop string, or "length" for max_tokens.
        self.finish_reason: str | None = None
        tokens = self._tokens(session, prompt, tokenizer.stop_ids, progress)
        self._pieces = filter(
            None, self._text(tokens, TextStream(tokenizer, continues_text), _StopStrings(sampling.stop))
        )

    def __next__(self) -> str:
        return next(self._pieces)

    def _tokens(
        self, session: Session, prompt: list[int], stop_ids: frozenset[int], progress: Progress | None
    ) -> Iterator[int]:
        while len(self.ids) < self._max_tokens:
            if self.ids and session.position == session.context:
                raise Error(f"the context is full at {session.context} tokens")
            start = time.perf_counter()
            logits = session.feed(self.ids[-1:]) if self.ids else session.feed(prompt, progress=progress)
            token = self._sampler.sample(logits)
            if self.ids:
                self.decode_seconds += time.perf_counter() - start
            else:
                self.prompt_seconds = time.perf_counter() - start
            self.ids.append(token)
            if token in stop_ids:
                self.finish_reason = "stop"
                return
            yield token
        self.finish_reason = "length"

    def _text(self, tokens: Iterator[int], stream: TextStream, stops: _StopStrings) -> Iterator[str]:
        try:
            for token in tokens:
                yield stops.push(stream.push(token))
                if stops.found:
                    self.finish_reason = "stop"
                    return
        except Error:
            yield stops.push(stream.flush()) + stops.held
            raise
        yield stops.push(stream.flush()) + stops.held
