"""Text as people save it: UTF-8, with or without a byte-order mark, and with either kind of line end."""

from pathlib import Path
from typing import BinaryIO

from kernlet._core import Error


def text_of(data: bytes, name: object) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Error(f"{name}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_stream(stream: BinaryIO, name: object, most_bytes: int) -> str:
    if len(data := stream.read(most_bytes + 1)) > most_bytes:
        raise Error(f"{name}: longer than the limit of {most_bytes >> 20} MB")
    return text_of(data, name)


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            return read_stream(file, path, most_bytes)
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
