import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from comparisons import TOKENS
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors
from policy_checkpoints import STATE, WORLD, PolicyCheckpoint
from text_models import babbler, save_with_tokenizer


@pytest.fixture(autouse=True)
def _sources(tmp_path, monkeypatch):
    save_with_tokenizer(babbler(), tmp_path / "model")
    PolicyCheckpoint.random().save(tmp_path / "policy")
    save_tensors(flow_tensors(4, 4, 32, 8, 1), tmp_path / "head.safetensors")
    monkeypatch.chdir(tmp_path)


def test_another_process_gets_the_same_bits_from_any_folder(monkeypatch):
    policy = kernlet.DiffusionPolicy("policy", "int8")
    calls = {
        policy: methodcaller("sample", np.ones(policy.condition_size), seed=1),
        kernlet.FlowHead("head.safetensors", "bf16"): methodcaller("sample", np.ones(4), np.ones(4)),
        kernlet.Tokenizer("model"): methodcaller("encode", "pizza"),
    }
    monkeypatch.chdir("/")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for subject, call in calls.items():
            assert_array_equal(pool.submit(call, subject).result(), call(subject))


def test_a_model_pickles_as_its_source_and_options(monkeypatch):
    model = kernlet.LanguageModel("model", "q4_0", "fast", progress=lambda done: None)
    text = "".join(model.generate("Once", 9))
    monkeypatch.chdir("/")
    stored = pickle.dumps(model)
    assert len(stored) < 500 and b"fast" in stored
    copy = pickle.loads(stored)
    assert_array_equal(copy.session().feed(TOKENS[:9]), model.session().feed(TOKENS[:9]))
    assert "".join(copy.generate("Once", 9)) == text


def test_a_copy_of_a_policy_starts_a_new_episode():
    policy = kernlet.DiffusionPolicy("policy")
    policy.act({STATE: np.ones(3), WORLD: np.ones(5)})
    assert (policy.queued_actions, pickle.loads(pickle.dumps(policy)).queued_actions) == (2, 0)


def test_an_error_crosses_processes_and_a_session_does_not():
    with pytest.raises(kernlet.Error) as raised:
        kernlet.LanguageModel("missing.gguf")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.args) == (kernlet.Error, raised.value.args)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(kernlet.LanguageModel("model").session())
