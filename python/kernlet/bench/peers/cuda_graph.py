"""PyTorch's CUDA graphs. It imports nothing of Kernlet's, so that LeRobot's Python can run it too."""

from collections.abc import Callable
from typing import Any

_WARM_UP_CALLS = 2


def on_device(torch: Any, function: Callable[..., Any], device: str, as_graph: bool) -> Callable[..., Any]:
    """A function of tensors on `device`, as one of NumPy arrays. Each shape has a graph of its own."""
    graphs: dict[object, tuple[Any, list[Any], Any]] = {}

    def capture(inputs: list[Any]) -> tuple[Any, list[Any], Any]:
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_CALLS):
                function(*inputs)
        with torch.cuda.graph(graph):
            result = function(*inputs)
        return graph, inputs, result

    def call(*arrays: Any) -> Any:
        with torch.inference_mode():
            given = [torch.from_numpy(array) for array in arrays]
            if not as_graph:
                return function(*(tensor.to(device) for tensor in given)).cpu().numpy()
            if (shapes := tuple(array.shape for array in arrays)) not in graphs:
                graphs[shapes] = capture([tensor.to(device) for tensor in given])
            graph, inputs, result = graphs[shapes]
            for held, tensor in zip(inputs, given, strict=True):
                held.copy_(tensor, non_blocking=True)
            graph.replay()
            return result.cpu().numpy()

    return call
