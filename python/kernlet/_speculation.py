"""Guesses the next tokens from where the last few came before. A wrong guess only costs time."""

from collections import deque
from statistics import median

# The lengths of n-gram that are looked up, each with how often its guess is taken to be right at first.
_FIRST_CHANCES = {8: 0.85, 5: 0.65, 3: 0.45, 2: 0.3, 1: 0.15}
_LEARNING_RATE = 0.1
# With the token before them, that fills whole tiles of 4 or 6.
_MAX_DRAFT = 11
# What one more token adds to a step, as a share of a lone token's time, until that has been timed.
_FIRST_SURCHARGE = 0.2
# A draft must promise this much, since the estimates are rough.
_MIN_GAIN = 1.05


class Drafter:
    """Follows one sequence. It learns from every token, whether or not its guess was used."""

    def __init__(self, prompt: list[int]) -> None:
        self._tokens: list[int] = []
        # For each n-gram, the place after its latest use.
        self._places: dict[tuple[int, ...], int] = {}
        self._matched = self._source = 0
        for token in prompt:
            self._append(token)
        self._chances = dict(_FIRST_CHANCES)
        self._lone_seconds: deque[float] = deque(maxlen=5)
        self._surcharges = deque([_FIRST_SURCHARGE] * 2, maxlen=7)

    def push(self, token: int) -> None:
        if self._matched:
            was_right = self._tokens[self._source] == token
            self._chances[self._matched] += _LEARNING_RATE * (was_right - self._chances[self._matched])
        self._append(token)

    def record(self, tokens: int, seconds: float) -> None:
        """How long a step over that many tokens took."""
        if tokens == 1:
            self._lone_seconds.append(seconds)
        else:
            self._surcharges.append(max(seconds / median(self._lone_seconds) - 1, 0) / (tokens - 1))

    def draft(self, most: int) -> list[int]:
        """As many guesses as promise the most tokens a second."""
        if not self._matched or not self._lone_seconds:
            return []
        surcharge = median(self._surcharges)
        best_gain, length, all_right, expected = _MIN_GAIN, 0, 1.0, 1.0
        for count in range(1, min(most, _MAX_DRAFT) + 1):
            all_right *= next(
                chance for size, chance in self._chances.items() if size < self._matched + count
            )
            expected += all_right
            if (gain := expected / (1 + surcharge * count)) > best_gain:
                best_gain, length = gain, count
        # A source that runs into the end is a text that repeats.
        following = self._tokens[self._source : self._source + length]
        return (following * length)[:length]

    def _append(self, token: int) -> None:
        self._tokens.append(token)
        self._matched, end = 0, len(self._tokens)
        for size in _FIRST_CHANCES:
            if size <= end:
                ngram = tuple(self._tokens[-size:])
                if not self._matched and ngram in self._places:
                    self._matched, self._source = size, self._places[ngram]
                self._places[ngram] = end
