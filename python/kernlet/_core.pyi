"""The compiled module. Only the package calls it, so its many functions are left untyped here."""

from typing import Any

class Error(ValueError): ...

def __getattr__(name: str) -> Any: ...
