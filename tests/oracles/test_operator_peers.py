"""Each kind of case in the operator suites, against ONNX Runtime's operators and PyTorch's."""

import re
from contextlib import suppress

import pytest

from comparisons import relative_error
from kernlet.bench import suite
from kernlet.bench.case import KERNLET, CannotRun
from kernlet.bench.workloads import operators

KINDS = {
    "attention": "q128-kv128/|q[12]-kv1024|f32.*int8",
    "activations": "/(65535|32x1024)/",
    "norms": "64x512|64x128|groups",
    "binary": "/4096/",
    "movement": "",
    "conv": "/(3x224|64x56x56-to128-k1|2x16|512x8-to512|512x16-to512-k3)|pool|causal|scan|lstm|rnn",
}


@pytest.mark.parametrize("name", KINDS)
def test_every_peer_that_runs_a_case_agrees(name):
    for case in suite.load(name, [1]).cases:
        if not re.search(KINDS[name], case.name):
            continue
        own, ran = operators.prepare(case, KERNLET).output(), []
        for peer in case.peers:
            with suppress(CannotRun):
                assert relative_error(own, operators.prepare(case, peer).output()) <= case.tolerance, (
                    case.name,
                    peer,
                )
                ran.append(peer)
        assert "pytorch" in ran
        assert "onnxruntime" in ran or re.search("/(bf16|f64|selective_scan)/", case.name), case.name
