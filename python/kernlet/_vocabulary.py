"""What a model's files say about its text, and how to read that from a Hugging Face folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from kernlet._core import Error
from kernlet._errors import blaming
from kernlet._text_files import read_text

# A vocabulary of 260,000 takes about a quarter of the first.
_MAX_TOKENIZER_BYTES = 128 << 20
_MAX_SETTINGS_BYTES = 8 << 20


@dataclass(frozen=True)
class Vocabulary:
    backend: tokenizers.Tokenizer
    # One more than the highest id.
    size: int
    chat_template: str | None
    bos_token: str
    eos_token: str
    # Generating one of these ends a reply.
    stop_ids: frozenset[int]


def _read_model_file(path: Path, most_bytes: int = _MAX_SETTINGS_BYTES) -> str:
    # A pipe or a device may never end.
    if path.exists() and not path.is_file():
        raise Error(f"{path}: not a regular file")
    text = read_text(path, most_bytes)
    if text.startswith("version https://git-lfs"):
        raise Error(f"{path}: this is a Git LFS pointer; run `git lfs pull`, or download it again")
    return text


def _optional_json(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    text = _read_model_file(path)
    with blaming(f"{path}: not valid JSON"):
        value = json.loads(text)
    if not isinstance(value, dict):
        raise Error(f"{path}: the JSON is not an object")
    return value


def _chat_template(folder: Path, config: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        return _read_model_file(path)
    template = config.get("chat_template")
    if isinstance(template, list):
        named = (entry for entry in template if isinstance(entry, dict) and entry.get("name") == "default")
        template = next(named, {}).get("template")
    return template if isinstance(template, str) else None


def from_tokenizer_json(path: Path) -> Vocabulary:
    """From a tokenizer.json and the files beside it."""
    text = _read_model_file(path, _MAX_TOKENIZER_BYTES)
    with blaming(f"{path}: not a tokenizer"):
        backend = tokenizers.Tokenizer.from_str(text)
    # A file may keep the limits that it was trained with, which would silently cut a prompt.
    backend.no_truncation()
    backend.no_padding()

    folder = path.parent
    config = _optional_json(folder / "special_tokens_map.json") | _optional_json(
        folder / "tokenizer_config.json"
    )

    def special(name: str) -> str:
        token = config.get(name)
        text = (token.get("content") if isinstance(token, dict) else token) or ""
        if not (isinstance(text, str) and text.encode(errors="ignore").decode() == text):
            raise Error(f"{folder}: the tokenizer's {name} is {text!r:.60}; expected text")
        return text

    stops = [backend.token_to_id(special("eos_token"))]
    for name in ("config.json", "generation_config.json"):
        ids = _optional_json(folder / name).get("eos_token_id")
        stops += ids if isinstance(ids, list) else [ids]
    stop_ids = frozenset(stop for stop in stops if isinstance(stop, int))
    size = max(backend.get_vocab().values(), default=-1) + 1
    return Vocabulary(
        backend, size, _chat_template(folder, config), special("bos_token"), special("eos_token"), stop_ids
    )
