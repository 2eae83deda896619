import json
import sys

import pytest
import ray

import kernlet
from command import ROOT, output_of
from text_models import babbler, save_with_tokenizer


@pytest.fixture
def local_ray(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    started = ray.init("local", num_cpus=6, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
    monkeypatch.setenv("RAY_ADDRESS", started.address_info["gcs_address"])
    yield
    ray.shutdown()


def test_the_example_gives_what_one_process_does(local_ray, tmp_path):
    folder = save_with_tokenizer(babbler(), tmp_path / "model")
    prompts = [f"Why {number}, señor?" for number in range(40)]
    (tmp_path / "prompts.txt").write_text("\n".join(prompts) + "\n", "utf-8-sig", newline="\r\n")
    paths = (folder, tmp_path / "prompts.txt", tmp_path / "out")
    options = ["--actors", "2", "--cpus", "3", "--max-tokens", "12"]
    output_of(sys.executable, ROOT / "examples/ray_batch_generation.py", *paths, *options, timeout=600)

    rows = [json.loads(line) for path in paths[2].iterdir() for line in path.read_bytes().splitlines()]
    model = kernlet.LanguageModel(folder, "q8_0")
    expected = [
        (text, "".join(model.generate([{"role": "user", "content": text}], 12)), 3) for text in prompts
    ]
    assert sorted((row["prompt"], row["reply"], row["threads"]) for row in rows) == sorted(expected)
