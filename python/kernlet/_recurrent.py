"""RNN and LSTM, in float32 and PyTorch's layouts."""

import numpy as np

from kernlet import _core
from kernlet._arguments import Array, Tensor, as_array, choice, known
from kernlet._core import Error


class RecurrentWeights(_core.RecurrentWeights):
    """One layer in one direction, packed once. `cell` is "lstm", or an RNN's "tanh" or "relu".

    The weights are [gates * hidden, inputs] and [gates * hidden, hidden], with an LSTM's gates in the order
    input, forget, cell, output. `bias` is the sum of PyTorch's two. It keeps those sizes as `inputs`
    and `hidden`.
    """

    def __init__(
        self, cell: str, input_weight: Tensor, hidden_weight: Tensor, bias: Tensor | None = None
    ) -> None:
        super().__init__(
            choice("RecurrentWeights", "cell", cell, _core.Cell), input_weight, hidden_weight, bias
        )


def _checked(operation: str, x: Tensor, weights: RecurrentWeights) -> Array:
    if not isinstance(weights, RecurrentWeights):
        raise Error(
            f"{operation}: weights is a {type(weights).__name__}; expected a kernlet.RecurrentWeights"
        )
    array = as_array(operation, "x", x)
    if array.ndim != 3:
        raise Error(
            f"{operation}: x has shape {list(array.shape)}; expected [steps, batch, {weights.inputs}]"
        )
    return array


def _state(operation: str, name: str, given: Tensor | None, x: Array, weights: RecurrentWeights) -> Array:
    if given is None:
        return np.zeros((x.shape[1], weights.hidden), np.float32)
    return known(operation, name, given, ["float32"]).copy()


def rnn(
    x: Tensor, weights: RecurrentWeights, state: Tensor | None = None, *, out: Tensor | None = None
) -> tuple[Array, Array]:
    """Runs x [steps, batch, inputs] from a state [batch, hidden], by default zeros.

    Gives each step's state, and the last. For the other direction, reverse x and the result.
    """
    array = _checked("rnn", x, weights)
    state = _state("rnn", "the state", state, array, weights)
    return _core.recur(array, weights, state, None, out), state


def lstm(
    x: Tensor,
    weights: RecurrentWeights,
    state: tuple[Tensor, Tensor] | None = None,
    *,
    out: Tensor | None = None,
) -> tuple[Array, tuple[Array, Array]]:
    """As `rnn`, with a state of (hidden, cell)."""
    array = _checked("lstm", x, weights)
    if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
        raise Error(f"lstm: state is {state!r:.60}; expected (hidden, cell)")
    hidden, cell = (_state("lstm", "the state", each, array, weights) for each in state or (None, None))
    return _core.recur(array, weights, hidden, cell, out), (hidden, cell)
