"""The compiled module. Only the package calls it, so its many functions are left untyped here."""

from typing import Any

class Error(ValueError): ...

class PackedMatrix:
    def __init__(self, b: Any) -> None: ...

def __getattr__(name: str) -> Any: ...
