"""Writes docs/reference.md from the package's signatures and docstrings, and the headers' names."""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import kernlet

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/reference.md"
HEADERS = {path.name: path.read_text() for path in sorted((ROOT / "include/kernlet").glob("*.h"))}
# By the module that defines them.
SECTIONS = {
    "The machine": ["_machine", ""],
    "Matrix products": ["_matmul"],
    "Packed weights and block formats": ["_linear", "_quant"],
    "Attention": ["_attention"],
    "Norms, softmax and reductions": ["_norms", "_rows"],
    "Elementwise": ["_elementwise"],
    "Convolution, pooling and recurrences": ["_conv", "_recurrent", "_scan"],
    "Copies": ["_copy"],
    "Language models": ["_model", "_session", "_generation", "_tokenizer"],
    "Policies": ["_diffusion", "_flow"],
    "ONNX Runtime": ["onnx._session", "onnx._plugin"],
    "CUDA": ["cuda"],
}
# Python follows NumPy and PyTorch, where C++ has one function that takes any view.
IN_CPP = {"contiguous": "copy", "transpose": "copy"} | {
    f"{kind}_pool{axes}d": f"{kind}_pool" for kind in ("max", "avg") for axes in (1, 2)
}
# Their constructors are not for users.
MADE_BY_OTHERS = {"Error", "FlowSampler", "Generation", "Session"}
HEADING = """# API reference

Every public name in Python, with the C++ header and the C function that go with it. Those headers are the
reference for [C++ and C](cpp.md). [Calling the kernels](api.md) has the rules that all share. `make docs`
writes this page from the code.
"""


def parameters(function: Any) -> str:
    kept = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in kept]))


def sentence(text: str | None) -> str:
    return " ".join((text or "").split()).replace("*", "\\*")


def counterparts(name: str) -> str:
    cpp, c = (
        IN_CPP.get(name, name),
        "kernlet_" + re.sub("(?<=.)(?=[A-Z])", "_", IN_CPP.get(name, name)).lower(),
    )
    declared = re.compile(rf"KERNLET_API ([\w:<>]+ )?{cpp}\b[ (]")
    found = [f"C++: `{cpp}` in `{file}`." for file, text in HEADERS.items() if declared.search(text)]
    return " ".join(found + [f"C: `{c}`."] * bool(re.search(rf"\b{c}[(;]", HEADERS["c_api.h"])))


def attributes(kind: type) -> Iterator[str]:
    """Those that its constructor sets. A comment that starts with #: is for those after it."""
    source = textwrap.dedent(inspect.getsource(kind))
    for comment, block in re.findall(r"((?: +#: .*\n)+)((?: +self\.[a-z].*\n)+)", source):
        targets = (
            node for node in ast.walk(ast.parse(textwrap.dedent(block))) if isinstance(node, ast.Attribute)
        )
        names = ", ".join(f"`{node.attr}`" for node in targets if isinstance(node.ctx, ast.Store))
        yield f"{names}: {sentence(comment.replace('#:', ''))}"


def members(kind: type) -> Iterator[str]:
    for name in (name for name in vars(kind) if not name.startswith("_")):
        member = getattr(kind, name)
        yield f"`{name}{parameters(member) if callable(member) else ''}`: {sentence(member.__doc__)}"
    if kind is not kernlet.Error:
        yield from attributes(kind)


def entry(module: ModuleType, name: str) -> str:
    subject = getattr(module, name)
    is_class = inspect.isclass(subject)
    signature = "" if name in MADE_BY_OTHERS else parameters(subject.__init__ if is_class else subject)
    others = counterparts(name) if module is kernlet or name == "device_info" else ""
    lines = [f"- `{module.__name__}.{name}{signature}`: {sentence(subject.__doc__)} {others}".rstrip()]
    return "\n".join(lines + [f"  - {member}" for member in (members(subject) if is_class else ())])


def page() -> str:
    entries = defaultdict[str, list[str]](list)
    for module in (kernlet, kernlet.onnx, kernlet.cuda):
        for name in module.__all__:
            if not inspect.ismodule(subject := getattr(module, name)):
                entries[subject.__module__.removeprefix("kernlet").lstrip(".")].append(entry(module, name))
    sections = [
        (title, [each for part in parts for each in entries.pop(part)]) for title, parts in SECTIONS.items()
    ]
    assert not entries, f"SECTIONS lacks {list(entries)}"
    return HEADING + "".join(f"\n## {title}\n\n" + "\n".join(own) + "\n" for title, own in sections)


if __name__ == "__main__":
    PAGE.write_text(page())
