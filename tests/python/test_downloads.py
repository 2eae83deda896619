"""Against a stand-in for the hub, on this machine."""

import hashlib
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import kernlet
from command import run, run_python, shown, start
from text_models import babbler, save_with_tokenizer

COMMIT = "a" * 40
ARGUMENTS = ("run", "owner/name", "-p", "Why?", "-n", 9, "--raw")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        files, name = self.server.files, self.path.partition("?")[0].rpartition("/")[2]
        if "/tree/" in self.path:
            body = json.dumps(
                [
                    {"type": "file", "path": path, "size": len(data), "oid": digest(data)}
                    for path, data in files.items()
                ]
            ).encode()
        elif "/api/" in self.path:
            siblings = [{"rfilename": path} for path in files]
            body = json.dumps({"id": "owner/name", "sha": COMMIT, "siblings": siblings}).encode()
        else:
            body = files[name]
        self.send_response(200)
        for key, value in {
            "Content-Length": len(body),
            "X-Repo-Commit": COMMIT,
            "ETag": digest(body),
        }.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET" and name == "model.safetensors" and self.server.fault:
            self.wfile.write(body[: len(body) // 2])
            self.server.fault()
        elif self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path):
    folder = save_with_tokenizer(babbler(), tmp_path / "model")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.fault = {path.name: path.read_bytes() for path in folder.iterdir()}, None
        server.reply = "".join(kernlet.LanguageModel(folder).generate("Why?", 9))
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "a cäche"),
            "HF_HUB_CACHE": str(tmp_path / "a cäche/hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DOWNLOAD_TIMEOUT": "600",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def assert_it_recovers(hub):
    offline = hub.environment | {"HF_HUB_OFFLINE": "1"}
    assert "kernlet: " in run(*ARGUMENTS, environment=offline, status=1)[1]
    hub.fault = None
    for environment in (hub.environment, offline):
        assert run(*ARGUMENTS, environment=environment)[0] == shown(hub.reply) + "\n"


def test_a_download_that_is_cut_off(hub):
    hub.fault = lambda: None
    assert "cannot be downloaded from the hub" in run(*ARGUMENTS, environment=hub.environment, status=1)[1]
    assert_it_recovers(hub)


def test_ctrl_c_in_a_download(hub):
    halfway, released = threading.Event(), threading.Event()
    hub.fault = lambda: (halfway.set(), released.wait())
    process = start(*ARGUMENTS, environment=hub.environment)
    try:
        assert halfway.wait(60)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=15)[1] and process.returncode == 130
    finally:
        released.set()
    assert_it_recovers(hub)


def test_a_hub_id_stays_one_in_a_pickle(hub, monkeypatch):
    for name, value in hub.environment.items():
        monkeypatch.setenv(name, value)
    program = (
        "import kernlet, pickle; print(pickle.dumps([m := kernlet.LanguageModel('owner/name'), m.tokenizer]))"
    )
    assert "owner/name" in (stored := run_python(program)) and "snapshots" not in stored
