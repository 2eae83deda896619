"""Text to token ids and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kernlet._arguments import Tensor, token_ids
from kernlet._core import Error
from kernlet._errors import blaming
from kernlet._hub import Source, lasting, locate

Messages: TypeAlias = Sequence[Mapping[str, Any]]

_INCOMPLETE = "\ufffd"


def _is_message(value: object) -> bool:
    # Many templates would render a missing content as an empty turn.
    return isinstance(value, Mapping) and "role" in value and ("content" in value or "tool_calls" in value)


class Tokenizer:
    """From a GGUF file, a Hugging Face folder or its tokenizer.json, or a hub id. It pickles as that."""

    def __init__(self, path: Source) -> None:
        # Imported here, so that users of the kernels alone never load the library.
        from kernlet._gguf_vocabulary import from_gguf
        from kernlet._vocabulary import from_tokenizer_json

        found = locate(path, weights=False)
        if found.is_dir():
            found /= "tokenizer.json"
        self._vocabulary = from_tokenizer_json(found) if found.suffix == ".json" else from_gguf(found)
        self._origin = (lasting(path),)
        self._backend = self._vocabulary.backend

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._origin

    @property
    def stop_ids(self) -> frozenset[int]:
        """The tokens that end a reply."""
        return self._vocabulary.stop_ids

    @property
    def has_chat_template(self) -> bool:
        """Whether it can turn messages into text."""
        return self._vocabulary.chat_template is not None

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of `text`, between the model's start and end tokens if it uses them."""
        if not isinstance(text, str):
            raise Error(f"encode: got {text!r:.60}; expected a string")
        try:
            text.encode()
        except UnicodeError:
            raise Error("encode: the text is not valid Unicode; was it read as UTF-8?") from None
        with blaming("encode: the model's tokenizer failed"):
            return list(self._backend.encode(text, add_special_tokens=bool(add_special_tokens)).ids)

    def decode(self, ids: Tensor, *, skip_special_tokens: bool = True) -> str:
        """The text of `ids`."""
        return self._text(
            token_ids("decode", ids, self._vocabulary.size).reshape(-1).tolist(), skip_special_tokens
        )

    def apply_chat_template(self, messages: Messages, *, add_generation_prompt: bool = True) -> str:
        """The text of a conversation, with its special tokens: encode it without adding more."""
        from kernlet._chat_template import render

        vocabulary = self._vocabulary
        if vocabulary.chat_template is None:
            raise Error("the model has no chat template; give it a string rather than messages")
        if not (isinstance(messages, Sequence) and messages and all(map(_is_message, messages))):
            raise Error(
                f"got {messages!r:.60}; expected messages such as [{{'role': 'user', 'content': 'Hi'}}]"
            )
        return render(
            vocabulary.chat_template,
            messages,
            add_generation_prompt=add_generation_prompt,
            bos_token=vocabulary.bos_token,
            eos_token=vocabulary.eos_token,
        )

    def _text(self, ids: list[int], skip_special_tokens: bool = True) -> str:
        with blaming("decode: the model's tokenizer failed"):
            return str(self._backend.decode(ids, skip_special_tokens=bool(skip_special_tokens)))

    def _start_of_text(self) -> list[int]:
        """In training, texts follow the start token, or else the end token of the one before."""
        named = self._vocabulary.bos_token or self._vocabulary.eos_token
        return self.encode(named, add_special_tokens=False) or sorted(self.stop_ids)[:1]


class TextStream:
    """Decodes tokens one at a time, giving whole characters only."""

    def __init__(self, tokenizer: Tokenizer, continues_text: bool) -> None:
        self._text = tokenizer._text
        # SentencePiece drops the space in front of a text, so a continuation is decoded after a letter.
        self._letter = tokenizer.encode("a", add_special_tokens=False)
        self._started = continues_text
        self._pending: list[int] = []

    def push(self, token: int) -> str:
        self._pending.append(token)
        text = self._pending_text()
        if not text or text.endswith(_INCOMPLETE):
            return ""
        self._pending.clear()
        self._started = True
        return text

    def flush(self) -> str:
        """What is left, less a character that was cut off."""
        return self._pending_text().rstrip(_INCOMPLETE)

    def _pending_text(self) -> str:
        lead = self._letter if self._started else []
        return self._text(lead + self._pending)[len(self._text(lead)) :]
