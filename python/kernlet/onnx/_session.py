import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet._core import Error
from kernlet.onnx._plugin import PROVIDER, register, runtime

_CPU = "CPUExecutionProvider"
_ARRAY_TYPES = frozenset([np.ndarray])


class InferenceSession(runtime().InferenceSession):  # type: ignore[misc]
    """An `onnxruntime.InferenceSession` with Kernlet's provider in front of the CPU's.

    `claim` is "faster" for the nodes that gain, or "all" for all that the plugin can run. Other arguments are
    those of the base class, whose third is a list of providers: that is taken in this place too.
    """

    def __init__(
        self,
        model: str | bytes | os.PathLike[str] | None = None,
        sess_options: Any = None,
        claim: str | Sequence[Any] | None = "faster",
        provider_options: Sequence[dict[str, Any]] | None = None,
        *,
        providers: Sequence[Any] | None = None,
        **others: Any,
    ) -> None:
        if model is None:
            model = others.pop("path_or_bytes", None)
        if (claim is None or isinstance(claim, list | tuple)) and providers is None:
            claim, providers = "faster", claim
        if claim not in ("faster", "all"):
            raise Error(f"InferenceSession: claim is {claim!r:.60}; expected 'faster' or 'all'")
        # The base class passes over keywords that it does not know.
        if stray := sorted(others.keys() & {"report", "threads"}):
            form = f"providers=[({PROVIDER!r}, {{{stray[0]!r}: ...}})]"
            raise Error(f"InferenceSession: {stray[0]} is a provider option; give it as {form}")
        register()
        entries: list[Any] = [(entry, {}) if isinstance(entry, str) else entry for entry in providers or ()]
        if providers and provider_options:
            if len(provider_options) != len(entries):
                raise Error("InferenceSession: expected as many provider_options as providers")
            entries = [(name, options) for (name, _), options in zip(entries, provider_options, strict=True)]
        chosen = dict(entries)
        # The runtime does not tell a plugin how wide its pool is.
        own = {"claim": claim, "threads": max(0, sess_options.intra_op_num_threads) if sess_options else 0}
        chosen[PROVIDER] = own | chosen.pop(PROVIDER, {})
        # Otherwise the runtime adds it last, unless the session's options forbid that.
        if _CPU in chosen:
            chosen[_CPU] = chosen.pop(_CPU)
        # By default it would answer a failure by going on without the plugin.
        super().__init__(model, sess_options, list(chosen.items()), **{"enable_fallback": 0} | others)
        self._output_names = [output.name for output in self.get_outputs()]
        # None where another provider runs too.
        self._cpu_input_names = (
            {each.name for each in self.get_inputs()} if chosen.keys() <= {PROVIDER, _CPU} else None
        )

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """As in the base class."""
        self._cpu_input_names = None
        super().set_providers(providers, provider_options)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        """As in the base class."""
        # The base class's checks cost a small model more than its kernels do. They can find nothing in an
        # array for each input, on the CPU.
        if (
            input_feed.keys() == self._cpu_input_names
            and _ARRAY_TYPES.issuperset(map(type, input_feed.values()))
            and not self._enable_fallback
        ):
            return self._sess.run(output_names or self._output_names, input_feed, run_options)
        return super().run(output_names, input_feed, run_options)
