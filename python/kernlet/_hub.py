"""Finds a model on disk, downloading it if it is a hub id."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from kernlet._core import Error

Source: TypeAlias = str | os.PathLike[str]

_TOKENIZER_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
_WEIGHT_FILES = ["model.safetensors", "model.safetensors.index.json", "model-*.safetensors"]
_HUB_SOURCE = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(:(?P<file>.+))?")
_PART_NUMBER = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")


def lasting(source: Source) -> Source:
    """What names the same model in another process: a hub id as it is, and a path from the root."""
    path = os.path.expanduser(source)  # noqa: PTH111 - Path's own raises for an unknown user
    # Path's own test raises for a name that is too long.
    return Path(path).absolute() if os.path.exists(path) else source  # noqa: PTH110


def locate(source: Source, *, weights: bool = True, files: list[str] | None = None) -> Path:
    """The local path of a file, a folder, a hub id or "hub-id:file.gguf".

    Of a repository it fetches a language model's files, or else `files`, of which the first must be there.
    """
    if not isinstance(source, str | os.PathLike):
        raise Error(f"got {source!r:.60}; expected a path or a hub id")
    text = os.fspath(source)
    if "://" in text:
        raise Error(f"{text!r} is a URL; give a hub id, as in owner/name or owner/name:file.gguf")
    if isinstance(path := lasting(text), Path):
        if (
            path.is_dir()
            and not any(path.glob("*.json"))
            and (found := min(path.glob("*.gguf"), default=None))
        ):
            raise Error(f"{path} is not a Hugging Face folder; name a GGUF file in it, such as {found}")
        return path
    match = _HUB_SOURCE.fullmatch(text) if isinstance(source, str) else None
    if match is None or match["repository"].lower().endswith((".gguf", ".json", ".safetensors")):
        raise Error(f"{text!r}: no such file or folder")

    repository, file = match["repository"], match["file"]
    usual = files or _TOKENIZER_FILES + (_WEIGHT_FILES if weights else [])
    patterns = [_PART_NUMBER.sub("-?????", file)] if file else usual
    from huggingface_hub import snapshot_download  # slow to import, and local models do not need it

    try:
        folder = Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # the client lets its transport's own errors through
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise Error(
            f"{text!r} is not a local path, and cannot be downloaded from the hub: {reason}"
        ) from error
    if not (folder / (file or usual[0])).exists():
        advice = "" if file or files else f"; name a GGUF file as {repository}:FILE.gguf"
        raise Error(f"{repository} has no {file or usual[0]}{advice}")
    return folder / file if file else folder
