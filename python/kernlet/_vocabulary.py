"""What a model's files say about its text, and how to read that from a Hugging Face folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from kernlet._core import Error


@dataclass(frozen=True)
class Vocabulary:
    backend: tokenizers.Tokenizer
    chat_template: str | None
    bos_token: str
    eos_token: str
    # Generating one of these ends a reply.
    stop_ids: frozenset[int]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Error(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def _optional_json(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        value = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Error(f"{path}: not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise Error(f"{path}: the JSON is not an object")
    return value


def _chat_template(folder: Path, config: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        return read_text(path)
    template = config.get("chat_template")
    if isinstance(template, list):
        named = (entry for entry in template if isinstance(entry, dict) and entry.get("name") == "default")
        template = next(named, {}).get("template")
    return template if isinstance(template, str) else None


def from_tokenizer_json(path: Path) -> Vocabulary:
    """From a tokenizer.json and the files beside it."""
    text = read_text(path)
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library raises nothing narrower
        reason = "it is a Git LFS pointer" if text.startswith("version https://git-lfs") else error
        raise Error(f"{path}: not a tokenizer: {reason}") from None
    # A file may keep the limits that it was trained with, which would silently cut a prompt.
    backend.no_truncation()
    backend.no_padding()

    folder = path.parent
    config = _optional_json(folder / "special_tokens_map.json") | _optional_json(
        folder / "tokenizer_config.json"
    )

    def special(name: str) -> str:
        token = config.get(name)
        return str((token.get("content") if isinstance(token, dict) else token) or "")

    stops = [backend.token_to_id(special("eos_token"))]
    for name in ("config.json", "generation_config.json"):
        ids = _optional_json(folder / name).get("eos_token_id")
        stops += ids if isinstance(ids, list) else [ids]
    stop_ids = frozenset(stop for stop in stops if isinstance(stop, int))
    return Vocabulary(
        backend, _chat_template(folder, config), special("bos_token"), special("eos_token"), stop_ids
    )
