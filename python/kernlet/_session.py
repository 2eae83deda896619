"""One sequence of a language model, in token ids."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernlet import _core
from kernlet._arguments import (
    Array,
    Tensor,
    as_array,
    floats,
    format_name,
    native,
    optional_whole,
    token_ids,
    whole,
)
from kernlet._core import Error
from kernlet._policy_arguments import as_float32

# Called with the share of a long call that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]


class Session:
    """Made by `LanguageModel.session`. A call that fails or is interrupted leaves it as it was."""

    def __init__(self, model: Any, context: int | None, kv: str) -> None:
        self._session = _core.Session(
            model, optional_whole("session", "context", context), format_name("session", "kv", kv)
        )
        self._vocabulary: int = model.info.vocab_size
        self._hidden: int = model.info.hidden_size

    @property
    def context(self) -> int:
        """The most tokens that it can hold."""
        return int(self._session.context)

    @property
    def position(self) -> int:
        """How many tokens it holds."""
        return int(self._session.position)

    def feed(self, ids: Tensor, all_logits: bool = False, *, progress: Progress | None = None) -> Array:
        """Appends tokens. Returns the last one's logits, float32 [vocab], or else all, [len(ids), vocab]."""
        tokens = self._sequence("feed", ids)
        logits = np.empty((len(tokens), self._vocabulary) if all_logits else self._vocabulary, np.float32)
        self._session.feed(tokens, logits.reshape(-1), progress)
        return logits

    def hidden(self, ids_or_embeddings: Tensor) -> Array:
        """Appends ids, or embeddings [tokens, hidden]. Returns the final hidden states, [tokens, hidden]."""
        given = as_array("hidden", "the input", ids_or_embeddings)
        if given.dtype.kind in "iu" or not given.size:
            run, given = self._session.hidden, self._sequence("hidden", given)
        elif given.shape[1:] == (self._hidden,):
            if given.dtype == np.float64:
                given = as_float32("hidden", "the input", given)
            run, given = self._session.hidden_from_embeddings, native(floats("hidden", "the input", given))
        else:
            raise Error(
                f"hidden: embeddings have shape {list(given.shape)}; expected [tokens, {self._hidden}]"
            )
        states = np.empty((len(given), self._hidden), np.float32)
        run(given, states.reshape(-1))
        return states

    def rewind(self, position: int) -> None:
        """Forgets the tokens from `position` on. Mamba can forget all of them or none."""
        self._session.rewind(whole("rewind", "position", position))

    def reset(self) -> None:
        """Forgets every token."""
        self.rewind(0)

    def _sequence(self, operation: str, ids: Tensor) -> Array:
        tokens = token_ids(operation, ids, self._vocabulary)
        if tokens.ndim != 1:
            raise Error(f"{operation}: ids have shape {list(tokens.shape)}; expected a list of them")
        return tokens


def step(model: Any, sessions: Sequence[Session], ids: Tensor) -> Array:
    if not (isinstance(sessions, Sequence) and sessions and all(isinstance(s, Session) for s in sessions)):
        raise Error(f"step: got {sessions!r:.60}; expected a list of sessions")
    if len(set(sessions)) < len(sessions):
        raise Error("step: a session is given twice")
    logits = np.empty((len(sessions), model.info.vocab_size), np.float32)
    model.step([each._session for each in sessions], sessions[0]._sequence("step", ids), logits.reshape(-1))
    return logits
