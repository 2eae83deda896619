"""Renders a model's own chat template, in the environment that transformers gives it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from kernlet._core import Error


class _GenerationTag(Extension):
    """{% generation %} marks text for training, and prints its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja's own convention

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise Error(message)


@lru_cache(maxsize=8)
def _compile(template: str) -> Template:
    # A template comes with a downloaded model, so it is a stranger's code.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)


def render(template: str, messages: Sequence[Mapping[str, Any]], **variables: Any) -> str:
    try:
        return _compile(template).render(messages=messages, tools=None, documents=None, **variables)
    except Exception as error:  # a template can raise anything
        raise Error(f"the chat template failed: {error}") from None
