"""Turns another library's failure on a model's files into Kernlet's error."""

from collections.abc import Iterator
from contextlib import contextmanager

from kernlet._core import Error


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{subject}: {error}") from None
    except (KeyboardInterrupt, MemoryError, SystemExit):
        raise
    except BaseException as error:  # tokenizers raises a plain Exception, and a Rust panic is not even that
        raise Error(f"{subject}: {str(error)[:300]!r}") from None
