"""A Mamba backbone that feeds a flow head: python mamba_flow.py FOLDER.

The folder's model.safetensors holds both, with the head under `flow.`.
"""

import sys

import numpy as np

import kernlet

model = kernlet.LanguageModel(sys.argv[1])
backbone = model.session()
head = kernlet.FlowHead(sys.argv[1])
random = np.random.default_rng(0)

for _ in range(5):
    # A robot would embed its observation here. The state remembers the earlier ones, in constant memory.
    embedding = random.standard_normal((1, model.hidden_size))
    sampler = head.sampler(backbone.hidden(embedding)[-1], random.standard_normal(head.action_size))
    while (action := sampler.advance(max_steps=3)) is None:
        pass  # the control loop's other work goes here
    print(*(f"{value:+.3f}" for value in action))
