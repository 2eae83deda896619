import json
import os
import pty
import re
import signal
from codecs import BOM_UTF8

import numpy as np
import pytest

import kernlet
from command import run, shown, start
from cpu import FOREIGN_ISA, takes_bf16_dot
from mambas import small_mamba
from text_models import END, babbler, reciter, save_with_tokenizer


def asking(text):
    return {"role": "user", "content": text}


def test_run_prints_the_text_alone_and_its_speed_apart(folder, model):
    output, errors = run("run", folder, "-p", "Why?", "-n", 20, "--threads", 3)
    assert output == shown("".join(model.generate([asking("Why?")], 20))) + "\n"
    assert "reply: 20 tokens at" in errors
    assert f"{kernlet.isa()}, threads: 3" in errors


def test_run_passes_its_options_on_and_reads_a_windows_prompt(folder):
    flags = "--raw -n 20 --temperature 0.7 --top-k 9 --top-p 0.8 --seed 5 --weights q4_0 --kv int8"
    output, _ = run("run", folder, *flags.split(), stdin="a\r\né\r\n".encode("utf-8-sig"))
    expected = kernlet.LanguageModel(folder, "q4_0").generate("a\né", 20, 0.7, 9, 0.8, seed=5, kv="int8")
    assert output == shown("".join(expected)) + "\n"


def test_a_context_past_the_trained_length_gets_a_warning(tmp_path):
    _, errors = run("run", save_with_tokenizer(babbler(), tmp_path), "-p", "?", "-n", 1, "--context", 513)
    assert "trained on 512 tokens" in errors


def test_a_models_text_cannot_steer_a_terminal_even_through_a_pipe(tmp_path):
    folder = save_with_tokenizer(reciter("a\x1b[2J\r\x07\x9bb"), tmp_path)
    ours, theirs = pty.openpty()
    start("run", folder, "-p", "?", stdout=theirs).communicate()
    assert os.read(ours, 100) == b"a[2Jb\r\n"
    os.close(ours)
    os.close(theirs)
    assert run("run", folder, "-p", "?")[0] == "a[2Jb\n"


def test_an_empty_prompt_starts_a_text_or_is_an_empty_turn(folder, model):
    session = model.session()
    first = session.feed(model.tokenizer.encode(END)).argmax()
    reply = model.generate("", 9)
    assert run("run", folder, "-p", "", "-n", 9, "--raw")[0] == shown("".join(reply)) + "\n"
    assert reply.ids[0] == first
    assert run("run", folder, "-p", "", "-n", 9)[0] == shown("".join(model.generate([asking("")], 9))) + "\n"


def test_a_prompt_longer_than_a_command_line_takes(tmp_path):
    folder = save_with_tokenizer(small_mamba(num_hidden_layers=1), tmp_path)
    assert "prompt: 300000 tokens" in run("run", folder, "-n", 1, "--raw", stdin=b"abc" * 10**5)[1]


@pytest.mark.parametrize(
    "arguments", ["run MODEL -p Why? -n 900000", "chat MODEL -n 900000", "info", "check"]
)
def test_a_closed_pipe_ends_it_quietly(arguments, folder):
    process = start(*(folder if word == "MODEL" else word for word in arguments.split()))
    process.stdout.close()
    process.stdin.write(b"Why?\n")
    process.stdin.close()
    errors = process.stderr.read().decode()
    assert process.wait(60) == 1 and not re.search("Traceback|Exception|Broken|kernlet:", errors)


def test_a_read_only_folder_of_links_with_an_unusual_name(folder, tmp_path):
    snapshot = tmp_path / os.fsdecode("my módel 模型 [1]".encode() + b"\xff")
    snapshot.mkdir()
    for index, path in enumerate(folder.iterdir()):
        data = path.read_bytes()
        is_json = path.suffix == ".json"
        (blob := tmp_path / str(index)).write_bytes(
            BOM_UTF8 + data.replace(b"\n", b"\r\n") if is_json else data
        )
        blob.chmod(0o444)
        (snapshot / path.name).symlink_to(f"../{index}")
    snapshot.chmod(0o555)
    # Permissions do not stop root, so the times show that nothing was written.
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert run("run", snapshot, "-p", "Why?", "-n", 9)[0] == run("run", folder, "-p", "Why?", "-n", 9)[0]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_ctrl_c_stops_cleanly(folder):
    process = start("run", folder, "-p", "Why?", "-n", 900_000)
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
    lines = "One\r\n\nTwo\n/reset\r\nTwo\n/exit\nThree\n".encode("utf-8-sig")
    output, _ = run("chat", folder, "-n", 12, "--system", "Be brief.", stdin=lines)
    assert output == shown(f"{first}\n{second}\n{reply(asking('Two'))}\n")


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
        ("chat MODEL", {"stdin": "Why?".encode("utf-16")}, "not UTF-8"),
        ("run MODEL", {"stdin": b"a" * (2**25 + 1)}, "longer than the limit of 32 MB"),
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
