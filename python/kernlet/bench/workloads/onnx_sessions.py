"""What the `onnx` suite's cases share: one model, timed around `session.run` with and without the plugin."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench.case import KERNLET, CannotRun, Case, Prepared, checksum
from kernlet.bench.peers.onnx_graph import stock_session
from kernlet.onnx._report import first_run


def prepare_session(
    case: Case, contestant: str, model: Any, settings: Any, feeds: dict[str, Array], *, is_whole: bool
) -> Prepared:
    """A whole model has the default claim. Of any other, the plugin has to take every node."""
    path = ""
    if contestant == KERNLET:
        try:
            report = first_run(model, feeds, settings, "faster" if is_whole else "all")
        except kernlet.Error as error:
            raise CannotRun(str(error)) from None
        if report.left and not is_whole:
            raise CannotRun(f"{case.name}: the plugin left a node: {report.left[0]['reason']}")
        paths = Counter(path for step in report.steps for path in step["paths"])
        session, path = report.session, max(paths, key=paths.__getitem__, default="")
    else:
        session = stock_session(model, settings)
        session.run(None, feeds)
    # The stock session is faster when it is told the names.
    call = partial(session.run, [each.name for each in session.get_outputs()], feeds)

    def output() -> Array:
        return np.concatenate([array.astype(np.float64).reshape(-1) for array in call()])

    return Prepared(call, output, checksum(*feeds.values()), path=lambda: path)
