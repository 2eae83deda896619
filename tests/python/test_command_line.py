import json
import os
import pty
import signal

import numpy as np
import pytest

import kernlet
from command import run, start
from cpu import FOREIGN_ISA, takes_bf16_dot
from text_models import babbler, reciter, save_with_tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_with_tokenizer(babbler(max_position_embeddings=10**6), tmp_path_factory.mktemp("babbler"))


@pytest.fixture(scope="module")
def model(folder):
    return kernlet.LanguageModel(folder)


def asking(text):
    return {"role": "user", "content": text}


def test_run_prints_the_text_alone_and_its_speed_apart(folder, model):
    output, errors = run("run", folder, "-p", "Why?", "-n", 20, "--threads", 3)
    assert output == "".join(model.generate([asking("Why?")], 20)) + "\n"
    assert "reply: 20 tokens at" in errors
    assert f"{kernlet.isa()}, threads: 3" in errors


def test_run_passes_its_options_on_and_reads_a_windows_prompt(folder):
    flags = "--raw -n 20 --temperature 0.7 --top-k 9 --top-p 0.8 --seed 5 --weights q4_0 --kv int8"
    output, _ = run("run", folder, *flags.split(), stdin="a\r\né\r\n".encode("utf-8-sig"))
    expected = kernlet.LanguageModel(folder, "q4_0").generate("a\né", 20, 0.7, 9, 0.8, seed=5, kv="int8")
    assert output == "".join(expected) + "\n"


def test_a_context_past_the_trained_length_gets_a_warning(tmp_path):
    _, errors = run("run", save_with_tokenizer(babbler(), tmp_path), "-p", "?", "-n", 1, "--context", 513)
    assert "trained on 512 tokens" in errors


def test_a_models_text_cannot_steer_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    process = start("run", save_with_tokenizer(reciter("a\x1b[2Jb"), tmp_path), "-p", "?", stdout=theirs)
    process.communicate()
    assert os.read(ours, 100) == b"a[2Jb\r\n"
    os.close(ours)
    os.close(theirs)


def test_ctrl_c_stops_cleanly(folder):
    # A shell's background job ignores the signal, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start("run", folder, "-p", "Why?", "-n", 900_000)
    signal.signal(signal.SIGINT, inherited)
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 130
    assert "reply:" in errors
    assert "Traceback" not in errors


def test_chat_remembers_earlier_turns_until_reset(folder, model):
    def reply(*messages):
        return "".join(model.generate([{"role": "system", "content": "Be brief."}, *messages], 12))

    first = reply(asking("One"))
    second = reply(asking("One"), {"role": "assistant", "content": first}, asking("Two"))
    lines = b"One\n\nTwo\n/reset\nTwo\n/exit\nThree\n"
    output, _ = run("chat", folder, "-n", 12, "--system", "Be brief.", stdin=lines)
    assert output == f"{first}\n{second}\n{reply(asking('Two'))}\n"


def test_perplexity_scores_the_second_half_of_each_chunk(folder, model, tmp_path):
    text = "The quick brown fox jumps over the lazy dog.\n" * 3
    ids = model.tokenizer.encode(text)
    losses = []
    for chunk in np.reshape(ids[:128], (4, 32)):
        logits = model.session().feed(chunk, all_logits=True).astype(np.float64)
        losses += [np.log(np.exp(logits[i]).sum()) - logits[i, chunk[i + 1]] for i in range(16, 31)]
    (tmp_path / "text").write_text(text, "utf-8-sig", newline="\r\n")
    output, _ = run("perplexity", folder, tmp_path / "text", "--context", 32)
    assert float(output) == pytest.approx(np.exp(np.mean(losses)), rel=1e-5)


@pytest.mark.parametrize("isa", kernlet.available_isas())
def test_info_shows_every_kernel_on_the_chosen_target(isa):
    output, _ = run("info", "--json", environment={"KERNLET_MAX_ISA": isa, "KERNLET_THREADS": "5"})
    info = json.loads(output)
    assert (info["version"], info["isa_variant"], info["threads"]) == (1, isa, 5)
    for kernel, target in info["kernels"].items():
        # Only products of bf16 have code of their own for that variant.
        falls_back = isa == "avx512-bf16" and not (
            kernel.startswith(("gemm/bf16", "linear/bf16_fast")) and takes_bf16_dot(isa)
        )
        of_products = "avx512-vnni" if falls_back else isa.removesuffix("-base")
        is_product = kernel.startswith(
            ("gemm", "matmul", "linear", "embedding", "quantize", "dequantize", "vec_dot")
        )
        assert target == (of_products if is_product else isa.partition("-")[0]), kernel


def test_info_keeps_names_apart_from_values():
    names = [line.split()[0] for line in run("info")[0].split("\n\n")[0].splitlines()]
    assert ["version", *names, "kernels", "cuda_kernels"] == list(json.loads(run("info", "--json")[0]))


def test_check_covers_every_kernel_and_target():
    header, *rows = run("check", "--device", "cpu")[0].splitlines()
    assert header.split()[2:] == kernlet.available_isas()
    assert all(row.endswith(" ok") for row in rows)
    assert [row.split()[0] for row in rows] == [
        line.split()[0] for line in run("info")[0].split("\n\n")[1].splitlines()
    ]


@pytest.mark.parametrize(
    ("arguments", "given", "words"),
    [
        ("run MODEL -p Why? --context 30", {}, "context is full"),
        ("run Why?", {}, "'Why?' was read as the model"),
        ("run MODEL", {"stdin": "Why?".encode("utf-16")}, "not UTF-8"),
        ("run MODEL -p Why? --top-p 2", {"status": 2}, "--top-p"),
        ("run MODEL -p Why? --top-p 0", {"status": 2}, "--top-p"),
        ("run MODEL -p Why? --top-p most", {"status": 2}, "--top-p"),
        ("chat MODEL --context 300000000", {}, "a context of 300000000"),
        ("run MODEL -p Why? --weights q3", {"status": 2}, "q3"),
        ("run missing.gguf -p Why?", {}, "no such file"),
        ("run nobody/nothing -p Why?", {}, "cannot be downloaded"),
        ("perplexity MODEL missing.txt", {}, "missing.txt"),
        ("info", {"environment": {"KERNLET_MAX_ISA": "avx3"}}, "avx3"),
        ("info", {"environment": {"KERNLET_MAX_ISA": FOREIGN_ISA}}, "expected one of portable, "),
        (f"bench matmul --isa {FOREIGN_ISA}", {}, "--isa: another architecture's target"),
        ("info", {"environment": {"KERNLET_THREADS": "many"}}, "KERNLET_THREADS"),
        ("bench --filter nothing", {}, "no case matches"),
        ("bench --threads 1-2", {}, "--threads"),
        ("bench gemm", {}, "expected one of activations, attention"),
    ],
)
def test_a_mistake_gets_a_message(arguments, given, words, folder):
    words_given = [folder if word == "MODEL" else word for word in arguments.split()]
    assert words in run(*words_given, **{"status": 1} | given)[1]
