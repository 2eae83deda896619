"""Attention. ONNX Runtime has three operators for it, each given its own layout: the standard one, "+mha"
for MultiHeadAttention, and "+gqa" for GroupQueryAttention over a cache that it updates in place.
"""

from typing import Any

import numpy as np

import kernlet
from kernlet._arguments import Array
from kernlet.bench.peers.onnx_graph import CONTRIB, Graph
from kernlet.bench.peers.operator import Call, Operator, Results, only
from kernlet.bench.workloads.operators import Arrays, sizes


class _Attention:
    def __init__(self, given: dict[str, Any], arrays: Arrays) -> None:
        self.arrays, self.kind = arrays, given["mask"]
        self.heads, self.key_heads, dim = sizes(given["heads"])
        self.queries, self.keys = given["queries"], given["keys"]
        batch = 4 if self.kind == "lengths" else 1
        self.inputs = {
            "q": arrays.gaussian(batch, self.heads, self.queries, dim),
            "k": arrays.gaussian(batch, self.key_heads, self.keys, dim),
            "v": arrays.gaussian(batch, self.key_heads, self.keys, dim),
        }
        if self.kind in ("boolean", "additive"):
            self.inputs["mask"] = arrays.gaussian(
                self.queries, self.keys, dtype=bool if self.kind == "boolean" else None
            )
        if self.kind == "lengths":
            self.inputs["lengths"] = self.keys * np.arange(batch, 0, -1) // batch
        self.out = arrays.empty(*self.inputs["q"].shape)

    def own(self) -> Call:
        q, k, v, mask, lengths = (self.inputs.get(name) for name in ("q", "k", "v", "mask", "lengths"))
        causal, out = self.kind == "causal", self.out
        return lambda: kernlet.attention(q, k, v, mask, causal, lengths=lengths, out=out)

    def own_over_int8(self) -> Call:
        q, k, v, out = (array[0].swapaxes(0, 1) for array in (*self.inputs.values(), self.out))
        cache, past, new_key, new_value = (
            kernlet.KvCache(k.shape[1], k.shape[2], self.keys, "int8"),
            self.keys - 1,
            k[-1:],
            v[-1:],
        )
        cache.append(k, v)

        def call() -> None:
            cache.rewind(past)
            cache.append(new_key, new_value)
            kernlet.cached_attention(q, cache, out=out)

        return call

    def _by_token(self, array: Array) -> Array:
        return self.arrays.like(array.swapaxes(1, 2).reshape(len(array), array.shape[2], -1))

    def _add_multi_head(self, graph: Graph) -> None:
        mask = graph.inputs.pop("mask", None)
        if mask is not None:
            bias = np.where(mask, 0, -1e4).astype(self.out.dtype) if mask.dtype == bool else mask
            graph.inputs["mask"] = self.arrays.like(bias[None, None])
        if "lengths" in graph.inputs:
            graph.inputs["lengths"] = graph.inputs["lengths"].astype(np.int32)
        names = [name if name in graph.inputs else "" for name in ("q", "k", "v", "", "lengths", "mask")]
        graph.add(
            "MultiHeadAttention",
            names,
            "out",
            domain=CONTRIB,
            num_heads=self.heads,
            unidirectional=int(self.kind == "causal"),
        )

    def _add_grouped(self, graph: Graph) -> None:
        batch, settings = len(self.out), dict[str, Any](num_heads=self.heads, kv_num_heads=self.key_heads)
        lengths = graph.inputs.pop("lengths", np.full(batch, self.keys))
        scales = []
        for name in "kv":
            cache = self.arrays.like(self.inputs[name])
            newest = [cache[index, :, end - self.queries : end] for index, end in enumerate(lengths)]
            graph.inputs[name] = self._by_token(np.stack(newest))
            if self.kind == "int8":
                scale = float(np.abs(cache).max()) / 127
                cache = self.arrays.like(np.rint(cache.astype(np.float32) / scale).astype(np.int8))
                scales.append(graph.setting([scale], np.float32))
                settings |= {f"{name}_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
            graph.inputs[f"past_{name}"] = graph.outputs[f"present_{name}"] = cache
        if self.queries > 1 and self.kind != "causal":
            settings["causal"] = 0
        graph.inputs |= {"last": (lengths - 1).astype(np.int32), "total": np.array(self.keys, np.int32)}
        names = ["q", "k", "v", "past_k", "past_v", "last", "total", *([""] * 5 + scales if scales else [])]
        graph.add("GroupQueryAttention", names, "out", "present_k", "present_v", domain=CONTRIB, **settings)

    def onnx(self, graph: Graph, options: list[str]) -> Results | str:
        multi_head = only("mha", options, self.heads == self.key_heads)
        # With several sequences, it takes only one new token for each.
        grouped = only(
            "gqa", options, "mask" not in self.inputs and (self.queries == 1 or self.kind != "lengths")
        )
        if not (multi_head or grouped):
            graph.opset = 24
            names = [
                name if name in self.inputs else "" for name in ("q", "k", "v", "mask", "", "", "lengths")
            ]
            return graph.add("Attention", names, "out", is_causal=int(self.kind == "causal"))
        graph.inputs["q"] = self._by_token(self.inputs["q"])
        out = graph.outputs["out"] = self.arrays.empty(*graph.inputs["q"].shape)
        (self._add_multi_head if multi_head else self._add_grouped)(graph)
        return lambda: [out.reshape(len(out), self.queries, self.heads, -1).swapaxes(1, 2)]

    def torch(
        self, library: Any, q: Any, k: Any, v: Any, out: Any, mask: Any = None, lengths: Any = None
    ) -> Call:
        if lengths is not None:
            mask = library.arange(self.keys) < lengths[:, None, None, None]
        attend, causal = library.nn.functional.scaled_dot_product_attention, self.kind == "causal"
        return lambda: attend(q, k, v, mask, is_causal=causal, enable_gqa=True)


def build(given: dict[str, Any], arrays: Arrays) -> Operator:
    case = _Attention(given, arrays)
    return Operator(
        case.inputs,
        {"out": case.out},
        case.own_over_int8 if case.kind == "int8" else case.own,
        case.onnx,
        case.torch,
    )


def work(given: dict[str, Any], operator: Operator) -> dict[str, float]:
    """Only what is seen counts."""
    q, k, keys = operator.inputs["q"], operator.inputs["k"], given["keys"]
    valid = float(np.mean(operator.inputs.get("lengths", keys)))
    seen = (keys + 1) / 2 if given["mask"] == "causal" else valid
    stored = k.size if given["mask"] == "int8" else k.nbytes * valid / keys
    return {"f32_flops": 4 * q.size * seen, "bytes": 2 * (q.nbytes + stored)}
