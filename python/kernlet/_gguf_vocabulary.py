"""Builds a tokenizer from a GGUF file's metadata, to give llama.cpp's ids."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from kernlet import _core
from kernlet._core import Error
from kernlet._errors import blaming
from kernlet._vocabulary import Vocabulary


class _Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


@dataclass(frozen=True)
class _Splitter:
    """Each pattern cuts the pieces of the one before. They are part of each model's definition."""

    patterns: tuple[str, ...]
    # A piece that is in the vocabulary is one token, whatever the merges would make of it.
    whole_words: bool = False
    adds_bos: bool = False


_CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
_GPT2 = rf"{_CONTRACTIONS}| ?\p{{L}}+| ?\p{{N}}+| ?[^\s\p{{L}}\p{{N}}]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORDS = rf"(?i:{_CONTRACTIONS})|{_LEAD}\p{{L}}+"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"

SPLITTERS = {
    "gpt-2": _Splitter((_GPT2,)),
    "mpt": _Splitter((_GPT2,)),
    "olmo": _Splitter((_GPT2,)),
    "smollm": _Splitter((r"\p{N}", _GPT2)),
    "qwen2": _Splitter((rf"{_WORDS}|\p{{N}}|{_SYMBOLS}[\r\n]*|{_SPACES}",)),
    "llama-bpe": _Splitter((rf"{_WORDS}|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_SPACES}",), True, True),
    "tekken": _Splitter((rf"{_CASED_WORDS}|\p{{N}}|{_SYMBOLS}[\r\n/]*|{_SPACES}",), True, True),
}

# Converters record one end token, though chat models end their turns with others too.
_END_OF_TURN = (
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|end|>",
    "<|endoftext|>",
    "<end_of_turn>",
)
_SPACE = "\u2581"
# Cutting a piece in every way takes the square of its length. This is 2^18 pieces of 32 characters.
_MAX_PIECE_SQUARES = 1 << 28
# They make one automaton. Models that speak have tens of thousands.
_MAX_SPECIAL_TOKENS = 1 << 17
_MAX_SPECIAL_LENGTH = 256


class _Metadata:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self._values.get(f"tokenizer.{key}", default)
        if value is not None and not isinstance(value, kind):
            raise Error(f"tokenizer.{key} is of type {type(value).__name__}; expected {kind.__name__}")
        return value

    def items(self, key: str, kind: type, length: int | None = None, default: Any = None) -> list[Any]:
        values: list[Any] | None = self.get(key, list, default)
        if values is None:
            raise Error(f"tokenizer.{key} is missing")
        if set(map(type, values)) - {kind} or length not in (None, len(values)):
            raise Error(
                f"tokenizer.{key} is not a list of {kind.__name__}" + (f", {length} long" if length else "")
            )
        return values

    def token_id(self, role: str, count: int, default: int | None = None) -> int | None:
        value: int | None = self.get(f"ggml.{role}_token_id", int, default)
        if value is not None and not 0 <= value < count:
            raise Error(f"tokenizer.ggml.{role}_token_id is {value}; expected 0 to {count - 1}")
        return value


def _byte_level(lines: list[str], ids: dict[str, int], splitter: _Splitter) -> Tokenizer:
    merges = []
    for line in lines:
        first, space, second = line.partition(" ")
        if not (space and first in ids and second in ids and first + second in ids):
            raise Error(
                f"tokenizer.ggml.merges holds {line!r:.80}, which is not two tokens that form a third"
            )
        merges.append((first, second))
    backend = Tokenizer(models.BPE(ids, merges, ignore_merges=splitter.whole_words))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitter.patterns]
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [*splits, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    backend.decoder = decoders.ByteLevel()
    return backend


def _sentencepiece(
    metadata: _Metadata, tokens: list[str], ids: dict[str, int], kinds: list[int], scores: list[float]
) -> Tokenizer:
    # SentencePiece joins the neighbours that form the best-scoring piece. As merges, that is every
    # way to cut every piece in two, in order of score.
    pieces = [index for index, kind in enumerate(kinds) if kind == _Kind.NORMAL]
    if sum(len(tokens[index]) ** 2 for index in pieces) > _MAX_PIECE_SQUARES:
        raise Error(
            f"tokenizer.ggml.tokens are too long: their squared lengths add up to over {_MAX_PIECE_SQUARES}"
        )
    merges = [
        (tokens[index][:cut], tokens[index][cut:])
        for index in sorted(pieces, key=lambda index: -scores[index])
        for cut in range(len(tokens[index]) - 1, 0, -1)
        if tokens[index][:cut] in ids and tokens[index][cut:] in ids
    ]
    unknown = tokens[metadata.token_id("unknown", len(tokens)) or 0]
    backend = Tokenizer(models.BPE(ids, merges, unk_token=unknown, byte_fallback=True))
    prefixed = metadata.get("ggml.add_space_prefix", bool, True)
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend(_SPACE)] * prefixed + [normalizers.Replace(" ", _SPACE)]
    )
    to_text = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence(to_text + [decoders.Strip(" ", left=1)] * prefixed)
    return backend


def _special_tokens(tokens: list[str], kinds: list[int]) -> list[AddedToken]:
    wanted = {_Kind.UNKNOWN, _Kind.CONTROL, _Kind.USER_DEFINED}
    found = [index for index, kind in enumerate(kinds) if kind in wanted]
    if len(found) > _MAX_SPECIAL_TOKENS or any(len(tokens[index]) > _MAX_SPECIAL_LENGTH for index in found):
        raise Error(
            f"tokenizer.ggml.token_type marks {len(found)} special tokens; expected at most"
            f" {_MAX_SPECIAL_TOKENS}, each of up to {_MAX_SPECIAL_LENGTH} characters"
        )
    return [
        AddedToken(tokens[index], normalized=False, special=kinds[index] != _Kind.USER_DEFINED)
        for index in found
    ]


def _build(metadata: _Metadata) -> Vocabulary:
    model, splitter = metadata.get("ggml.model", str), metadata.get("ggml.pre", str)
    if model not in ("llama", "gpt2"):
        raise Error(
            f"unsupported tokenizer model {model!r:.80}; expected 'llama' (SentencePiece) or 'gpt2' (BPE)"
        )
    if model == "gpt2" and splitter is None:
        raise Error("the splitter (tokenizer.ggml.pre) is missing; use a newer conversion of the model")
    if model == "gpt2" and splitter not in SPLITTERS:
        known = ", ".join(SPLITTERS)
        raise Error(f"unsupported splitter (tokenizer.ggml.pre) {splitter!r:.80}; expected one of {known}")
    tokens = metadata.items("ggml.tokens", str)
    # What is quick to check comes first.
    rules = (
        metadata.items("ggml.scores", float, len(tokens))
        if model == "llama"
        else metadata.items("ggml.merges", str)
    )
    kinds = metadata.items("ggml.token_type", int, len(tokens), [int(_Kind.NORMAL)] * len(tokens))
    bos = metadata.token_id("bos", len(tokens), 1 if model == "llama" else None)
    eos = metadata.token_id("eos", len(tokens), 2 if model == "llama" else None)
    turn_ends = [metadata.token_id(role, len(tokens)) for role in ("eot", "eom")]
    special = _special_tokens(tokens, kinds)

    ids = {token: index for index, token in enumerate(tokens)}
    backend = (
        _sentencepiece(metadata, tokens, ids, kinds, rules)
        if model == "llama"
        else _byte_level(rules, ids, SPLITTERS[splitter])
    )
    backend.add_tokens(special)
    adds_bos = metadata.get("ggml.add_bos_token", bool, model == "llama" or SPLITTERS[splitter].adds_bos)
    first = [("first", bos)] if adds_bos and bos is not None else []
    last = [("last", eos)] if metadata.get("ggml.add_eos_token", bool) and eos is not None else []
    template = [name for name, _ in first] + ["$A"] + [name for name, _ in last]
    backend.post_processor = processors.TemplateProcessing(single=template, special_tokens=first + last)

    stops = [eos, *turn_ends, *map(ids.get, _END_OF_TURN)]
    return Vocabulary(
        backend,
        len(tokens),
        metadata.get("chat_template", str),
        "" if bos is None else tokens[bos],
        "" if eos is None else tokens[eos],
        frozenset(stop for stop in stops if stop is not None),
    )


def from_gguf(path: Path) -> Vocabulary:
    metadata = _Metadata(_core.read_gguf_tokenizer(path))
    with blaming(str(path)):
        return _build(metadata)
