"""The program that _chat_template starts. It answers each line of JSON with another.

It imports nothing of Kernlet's, so that it starts quickly. Templates get the environment that transformers
gives them.
"""

import json
import resource
import signal
import sys
from datetime import datetime
from functools import lru_cache
from typing import NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _GenerationTag(Extension):
    """{% generation %} marks text for training, and prints its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja's own convention

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@lru_cache(maxsize=8)
def _compile(template: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)


def _answer(request: str) -> dict[str, str]:
    template, variables, seconds = json.loads(request)
    longest = (1 << 20) + 4 * len(request)
    inherited = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform == "linux":  # macOS refuses it, and there the time limit bounds the memory
        room = (256 << 20) + 16 * longest
        resource.setrlimit(resource.RLIMIT_AS, (min(room, inherited[0] % 2**63), inherited[1]))
    # Its signal ends the process, even in the middle of one long call.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        text = _compile(template).render(variables)
        return {"text": text} if len(text) <= longest else {"error": f"it gave over {longest} characters"}
    except MemoryError:
        return {"error": "it passed its limit on memory"}
    except Exception as error:  # a template can raise anything
        return {"error": repr(str(error)[:300])}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, inherited)


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    for line in sys.stdin:
        print(json.dumps(_answer(line)), flush=True)
