"""Files made to exhaust time or memory are refused by name, in a process with 4 GB of address space."""

import json
import os
import struct

import pytest

from checkpoints import Checkpoint, GgufFile
from command import run_python
from policy_checkpoints import PolicyCheckpoint
from text_models import GGUF_VOCABULARY, babbler, save_with_tokenizer

_PROGRAM = """
import resource, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPROF})  # as a host may have
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
import kernlet
started = time.process_time()
try:
    eval(sys.argv[1], vars(kernlet) | {"path": sys.argv[2]})
except kernlet.Error as error:
    print(time.process_time() - started, error)
"""
# This catches a hang. On an idle machine of today each takes under a second, which `pytest -s` shows.
_SECONDS = 5
_CHAT = "Tokenizer(path).apply_chat_template([{'role': 'user', 'content': 'Hi'}])"


def assert_refused(path, words, call="LanguageModel(path)"):
    seconds, message = run_python(_PROGRAM, call, path).split(" ", 1)
    print(f"{float(seconds):.2f} s: {message[-150:]}", end="")
    assert words in message and len(message) < 3000 and message[:-1].isprintable()
    assert float(seconds) < _SECONDS


def counted(text):
    return struct.pack("<Q", len(text)) + text


def array(key, kind, length):
    return counted(key) + struct.pack("<IIQ", 9, kind, length)


def write_with_holes(path, *parts):
    """A number stands for that many zeros, which take no room on the disk."""
    with path.open("wb") as file:
        for part in parts:
            file.seek(part, os.SEEK_CUR) if isinstance(part, int) else file.write(part)
        file.truncate()
    return path


def start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def long_strings():
    return [part for key in range(40) for part in (counted(b"%d" % key), struct.pack("<IQ", 8, 2**26), 2**26)]


def many_tensors():
    entries = (counted(b"%0256d" % n) + struct.pack("<IQIQ", 1, 8, 0, 32 * n) for n in range(2**17))
    return [b"".join(entries), 2**23]


GGUF_CASES = {
    "tensors": (lambda: [start(2**17 + 1, 0), 2**30], "the tensor count is 131073"),
    "most tensors": (lambda: [start(2**17, 0), *many_tensors()], "general.architecture is missing"),
    "keys": (lambda: [start(0, 2**16 + 1), 2**30], "the metadata count is 65537"),
    "key": (lambda: [start(0, 1), counted(b"k" * 257), 99], "a key's length is 257"),
    "name": (lambda: [start(1, 0), counted(b"k" * 257), 99], "the length of a tensor's name is 257"),
    "string": (
        lambda: [start(0, 1), counted(b"k"), struct.pack("<IQ", 8, 2**31), 2**31],
        "a string's length",
    ),
    "header": (lambda: [start(0, 40), *long_strings()], "key '1': the header passes its limit"),
    "array": (lambda: [start(0, 1), array(b"k", 0, 2**22 + 1), 2**24], "key 'k': an array's length"),
    "arrays": (
        lambda: [start(0, 2), array(b"a", 8, 2**22), 2**25, array(b"b", 0, 1), 9],
        "key 'b': the arrays hold",
    ),
    "arrays in one": (lambda: [start(0, 1), array(b"k", 9, 2**22), 12 * 2**22], "general.architecture"),
    "depth": (
        lambda: [start(0, 1), array(b"k", 9, 1), struct.pack("<IQ", 9, 1) * 10**5],
        "key 'k': arrays nest",
    ),
    "escapes": (lambda: [start(0, 1), counted(b"\x1b]0;\x9b\x07"), struct.pack("<I", 99)], "key '?]0;??'"),
    "parts": (
        lambda: [start(0, 1), counted(b"split.count"), struct.pack("<II", 4, 4097)],
        "split.count is 4097",
    ),
}


@pytest.mark.parametrize("case", GGUF_CASES)
def test_gguf(case, tmp_path):
    parts, words = GGUF_CASES[case]
    assert_refused(write_with_holes(tmp_path / "model.gguf", *parts()), words)


def members(count, value=b"0"):
    return b"{" + b",".join(b'"%x":%s' % (n * 7919 % count, value) for n in range(count)) + b"}"


JSON_CASES = {
    "bytes": (lambda: b"{}" + b" " * 2**25, "bytes of JSON; expected at most"),
    "depth": (lambda: b"[" * 2**25, "nests more than 32"),
    "values": (lambda: b"[" + b"[]," * 2**23, "more than 1048576 keys and values"),
    "most values": (lambda: members(2**19 - 1), ""),
    "number": (lambda: b'{"a":' + b"9" * 2**24 + b"}", "number overflow"),
}


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "model.safetensors.index.json"])
@pytest.mark.parametrize("case", JSON_CASES)
def test_json(case, name, tmp_path):
    text, words = JSON_CASES[case]
    Checkpoint.random("llama").save(tmp_path, shards=2)
    (tmp_path / name).write_bytes(counted(text()) if name.endswith("tensors") else text())
    assert_refused(tmp_path, words or name)


@pytest.mark.parametrize(
    "shard", ["../x", "/etc/passwd", "a\\..\\..\\x", "C:x", "..", "", "a\0b", "\x1b[2J", "\x7f", "\x9b"]
)
def test_a_name_in_a_file_cannot_leave_its_folder_or_steer_a_terminal(shard, tmp_path):
    folder = Checkpoint.random("llama").save(tmp_path / "model", shards=2)
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"lm_head.weight": shard}})
    )
    assert_refused(folder, "weight_map names the shard")
    checkpoint = PolicyCheckpoint.random()
    pipelines = checkpoint.pipelines()
    pipelines["pre"][0]["state_file"] = shard
    assert_refused(checkpoint.save(tmp_path / "policy", pipelines), "state_file is", "DiffusionPolicy(path)")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"down_dims": [12, 24], "n_groups": 4}, "down_dims is [12,24]; expected a multiple of 8 first"),
        ({"horizon": 4096, "down_dims": [8, 2048]}, "horizon is 4096; expected at most 2048"),
        ({"resize_shape": [8192, 8192]}, "67108864 pixels"),
        ({"input_features": dict.fromkeys(range(65))}, "input_features has 65 entries"),
    ],
)
def test_policies(changes, words, tmp_path):
    checkpoint = PolicyCheckpoint.random(camera=True)
    checkpoint.config |= changes
    assert_refused(checkpoint.save(tmp_path), words, "DiffusionPolicy(path)")


def test_too_many_shards_or_an_empty_one(tmp_path):
    index = Checkpoint.random("llama").save(tmp_path, shards=2) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {str(n): str(n) for n in range(4097)}}))
    assert_refused(tmp_path, "4097 shards")
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "empty"}}))
    (tmp_path / "empty").write_bytes(counted(b"{}"))
    assert_refused(tmp_path, "empty: the shard holds no tensors")


def test_a_fault_in_the_last_tensor_is_found_before_any_is_read(tmp_path):
    checkpoint = Checkpoint.random("smollm2")
    checkpoint.config["vocab_size"] = 2**22
    shapes = {name: tensor.shape for name, tensor in checkpoint.tensors.items()}
    shapes |= {"model.embed_tokens.weight": (2**22, 64), "model.norm.weight": (65,)}
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 4 * shape[0] * (shape[1] if shape[1:] else 1)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    write_with_holes(
        checkpoint.save(tmp_path) / "model.safetensors", counted(json.dumps(header).encode()), end
    )
    assert_refused(tmp_path, "'model.norm.weight' has shape [65]", "LanguageModel(path, progress=exit)")


@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors", "tokenizer.json", "chat_template.jinja"]
)
def test_a_pipe_in_place_of_a_file(name, tmp_path):
    path = save_with_tokenizer(babbler(), tmp_path) / name
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    assert_refused(tmp_path, f"{name}: not a regular file", "LanguageModel(path).tokenizer")


def with_part(**parts):
    return lambda data: [json.dumps(json.loads(data) | parts).encode()]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("tokenizer.json", lambda data: [data, 2**32], "tokenizer.json: longer than the limit of 128 MB"),
        ("tokenizer.json", lambda data: [b'{"model":' + b"[" * 10**6], "tokenizer.json: not a tokenizer"),
        (
            "tokenizer.json",
            with_part(normalizer={"type": "Precompiled", "precompiled_charsmap": "AA=="}),
            "not a tokenizer",
        ),
        (
            "tokenizer.json",
            with_part(model={"type": "BPE", "vocab": {}, "merges": [], "unk_token": "?"}),
            "encode: ",
        ),
        ("tokenizer_config.json", lambda data: [data, 2**32], "longer than the limit of 8 MB"),
        ("tokenizer_config.json", lambda data: [b"[" * 2**23], "tokenizer_config.json: not valid JSON"),
        ("tokenizer_config.json", lambda data: [b"9" * 2**23], "tokenizer_config.json: not valid JSON"),
        ("tokenizer_config.json", with_part(eos_token="\ud800"), "eos_token"),
    ],
)
def test_tokenizer_files(name, damage, words, tmp_path):
    path = save_with_tokenizer(babbler(), tmp_path) / name
    write_with_holes(path, *damage(path.read_bytes()))
    assert_refused(tmp_path, words, "Tokenizer(path).encode('Hi')")


def test_gguf_vocabularies(tmp_path):
    def refused(words, tokens, kind):
        lists = {"tokens": tokens, "token_type": [kind] * len(tokens), "scores": [0.0] * len(tokens)}
        metadata = {f"tokenizer.ggml.{key}": value for key, value in (lists | {"model": "llama"}).items()}
        assert_refused(GgufFile("llama", metadata).save(tmp_path / "v.gguf"), words, "Tokenizer(path)")

    refused("tokenizer.ggml.tokens are too long", ["a" * length for length in range(1, 1000)], 1)
    refused("each of up to 256 characters", ["a", "b", "c" * 257], 3)
    refused("marks 131073 special tokens", [str(n) for n in range(2**17 + 1)], 4)
    model = counted(b"tokenizer.ggml.model") + struct.pack("<I", 8) + counted(b"llama")
    parts = [start(0, 2), model, array(b"tokenizer.ggml.tokens", 8, 2**22), 2**25]
    assert_refused(write_with_holes(tmp_path / "v.gguf", *parts), "scores is missing", "Tokenizer(path)")


_DOUBLING = "{% set n = namespace(x='a') %}{% for i in range(60) %}{% set n.x = STEP %}{% endfor %}{{ n.x }}"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ lipsum.__globals__.os.system('true') }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include '/etc/passwd' %}", "no loader"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "limit on time"),
        ("{{ 9 ** (9 ** 9) }}", "limit on time"),
        ("{{ messages|length * 'a' * 10 ** 10 }}", "limit on memory"),
        (_DOUBLING.replace("STEP", "n.x ~ n.x"), "passed its limit"),
        (_DOUBLING.replace("STEP", "[n.x, n.x]"), "passed its limit"),
        ("{{ messages|length * 'a' * 10 ** 7 }}", "it gave over"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ raise_exception('\x1b[2J' * 10 ** 5) }}", "\\x1b[2J"),
    ],
)
def test_chat_templates(template, words, tmp_path):
    metadata = GGUF_VOCABULARY | {"tokenizer.chat_template": template}
    assert_refused(GgufFile("llama", metadata).save(tmp_path / "v.gguf"), words, _CHAT)


def test_a_prompt_far_past_the_context_is_not_tokenized(tmp_path):
    call = "LanguageModel(path).generate('word ' * 10**8)"
    assert_refused(save_with_tokenizer(babbler(), tmp_path), "the context is full: over", call)
