"""What feeds a model for `generate`: one prompt with speculation and a kept session, or several together."""

import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from kernlet._arguments import Array
from kernlet._core import Error
from kernlet._generation import Generation
from kernlet._session import Progress, Session
from kernlet._speculation import Drafter

# From here on the products are bound by arithmetic, so more sessions would only take more memory.
_MAX_TOGETHER = 16


@dataclass
class KeptSession:
    """A session that knows its tokens."""

    session: Session
    kv: str
    can_rewind: bool
    _fed: list[int] = field(default_factory=list)

    def shared_with(self, prompt: list[int]) -> int:
        """How much of a prompt need not be read again. Its last token always is, for its logits."""
        held = self._fed[: self.session.position]
        pairs = list(zip(held, prompt[:-1], strict=False))
        shared = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
        return shared if self.can_rewind or shared == len(held) else 0

    def feed_at(
        self, position: int, ids: list[int], all_logits: bool, progress: Progress | None = None
    ) -> Array:
        self.session.rewind(position)
        self._fed[position:] = ids
        return self.session.feed(ids, all_logits, progress=progress)


def _next_position(reply: Generation, session: Session) -> int:
    position = len(reply._prompt) + len(reply.ids) - 1
    if position == session.context:
        raise Error(f"the context is full at {session.context} tokens")
    return position


def _read_prompt(reply: Generation, kept: KeptSession, progress: Progress | None) -> None:
    start = time.perf_counter()
    reply.reused_tokens = kept.shared_with(reply._prompt)
    reply.prompt_tokens = len(reply._prompt) - reply.reused_tokens
    logits = kept.feed_at(reply.reused_tokens, reply._prompt[reply.reused_tokens :], False, progress)
    reply.prompt_seconds = time.perf_counter() - start
    reply._take(logits)


class Alone:
    """Hands its session to `give_back` when it is dropped, which its reply does on ending."""

    def __init__(
        self,
        kept: KeptSession,
        give_back: Callable[[KeptSession], None],
        speculate: bool,
        progress: Progress | None,
    ) -> None:
        self._kept, self._progress = kept, progress
        self._speculates = speculate and kept.can_rewind
        self._drafter: Drafter | None = None
        weakref.finalize(self, give_back, kept)

    def __call__(self, reply: Generation) -> None:
        if reply.ids:
            self._decode(reply)
        else:
            _read_prompt(reply, self._kept, self._progress)

    def _decode(self, reply: Generation) -> None:
        start = time.perf_counter()
        session = self._kept.session
        position = _next_position(reply, session)
        if self._speculates and self._drafter is None:
            self._drafter = Drafter(reply._prompt + reply.ids)
        room = min(reply._max_tokens - len(reply.ids), session.context - position) - 1
        draft = self._drafter.draft(room) if self._drafter else []
        feeding = time.perf_counter()
        logits = self._kept.feed_at(position, reply.ids[-1:] + draft, True)
        if self._drafter:
            self._drafter.record(len(logits), time.perf_counter() - feeding)
        # A row of logits is sampled only if all the guesses before it were right, as plain decoding would.
        for row, guess in zip(logits, [*draft, None], strict=True):
            token = reply._take(row)
            if self._drafter:
                self._drafter.push(token)
            if token != guess or reply.finish_reason:
                break
            reply.guessed_tokens += 1
        reply.decode_seconds += time.perf_counter() - start


class Together:
    """Advances several replies by a token each, whichever of them is being read. One's error is its own."""

    def __init__(
        self,
        replies: list[Generation],
        open_session: Callable[[Generation], KeptSession],
        step: Callable[[list[Session], list[int]], Array],
        progress: Progress | None,
    ) -> None:
        self._open, self._step, self._progress = open_session, step, progress
        self._waiting = deque(replies)
        self._running: dict[Generation, Session] = {}

    def __call__(self, _: Generation) -> None:
        if self._waiting and len(self._running) < _MAX_TOGETHER:
            self._start(self._waiting[0])
            self._waiting.popleft()
        else:
            self._decode()
        self._running = {reply: session for reply, session in self._running.items() if reply._advance}

    def _start(self, reply: Generation) -> None:
        if not reply._advance:
            return
        with reply._keeping_errors():
            kept = self._open(reply)
            _read_prompt(reply, kept, self._progress)
            self._running[reply] = kept.session

    def _decode(self) -> None:
        start = time.perf_counter()
        for reply, session in self._running.items():
            with reply._keeping_errors():
                session.rewind(_next_position(reply, session))
        if not (live := [reply for reply in self._running if reply._advance]):
            return
        logits = self._step([self._running[reply] for reply in live], [reply.ids[-1] for reply in live])
        for reply, row in zip(live, logits, strict=True):
            with reply._keeping_errors():
                reply._take(row)
        for reply in live:
            reply.decode_seconds += time.perf_counter() - start
