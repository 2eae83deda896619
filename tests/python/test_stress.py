"""Models under threads, forks, signals and short memory. tests/models/threads_test.cc has the same in C++."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import kernlet
from command import run_python
from comparisons import TOKENS
from kernlet.bench.workloads.random_heads import flow_tensors, save_tensors
from mambas import small_mamba
from policy_checkpoints import PolicyCheckpoint
from text_models import GGUF_VOCABULARY, babbler

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MESSAGES = [{"role": "user", "content": "Why?"}]


def reply_and_logits(model):
    return "".join(model.generate(MESSAGES, 8)), model.session().feed(list(range(200))).tobytes()


def test_eight_threads_share_a_model_on_more_threads_than_cores(model):
    def reply(index):
        return "".join(model.generate([{"role": "user", "content": str(index) * 99}], 20))

    expected = [reply(index) for index in range(32)]
    kernlet.set_threads(8 * os.cpu_count())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reply, range(32))) == expected


def test_a_session_shared_by_two_threads_refuses_one_and_stays_right(model):
    session, refusals, served = model.session(10**5), [], []

    def feed(_):
        while not refusals:
            try:
                served.append(session.feed(TOKENS[:5]))
            except kernlet.Error as error:
                refusals.append(str(error))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(feed, range(2)))
    assert set(refusals) == {"the session is in use by another call; give each thread its own"}
    assert_array_equal(session.feed([1]), model.session(10**5).feed([*TOKENS[:5]] * len(served) + [1]))


_CYCLES = """
import os, sys, kernlet
def use():
    model = kernlet.LanguageModel(sys.argv[1], "q8_0")
    "".join(model.generate([{"role": "user", "content": "Hi"}], 2))
    kernlet.LanguageModel(sys.argv[2]).session().feed([1, 2])
    policy, head = kernlet.DiffusionPolicy(sys.argv[3]), kernlet.FlowHead(sys.argv[4])
    policy.sample([0] * policy.condition_size)
    head.sampler([0] * 4, [0] * 4).advance(10)
    try:
        kernlet.LanguageModel(sys.argv[3])
    except kernlet.Error:
        pass
for count in (100, 1000):
    for _ in range(count):
        use()
    pages = map(int, open("/proc/self/statm").read().split()[:2])
    print(*(each * os.sysconf("SC_PAGESIZE") for each in pages), len(os.listdir("/proc/self/fd")))
"""


@on_linux
def test_a_thousand_loads_leave_memory_and_files_as_they_were(tmp_path):
    file = babbler().as_gguf()
    file.metadata |= GGUF_VOCABULARY
    save_tensors(flow_tensors(4, 4, 32, 8, 1), tmp_path / "head.safetensors")
    sources = [file.save(tmp_path / "model.gguf"), small_mamba().save(tmp_path / "mamba")]
    sources += [PolicyCheckpoint.random().save(tmp_path / "policy"), tmp_path / "head.safetensors"]
    before, after = (list(map(int, line.split())) for line in run_python(_CYCLES, *sources).splitlines())
    address_space, resident, files = (later - earlier for earlier, later in zip(before, after, strict=True))
    # A leak of 4 KB a cycle would exceed these.
    assert address_space < 4e6 and resident < 4e6 and files == 0


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_fork_while_another_thread_generates(model):
    kernlet.set_threads(3)
    expected, done = reply_and_logits(model), threading.Event()

    def keep_busy():
        while not done.is_set():
            assert reply_and_logits(model) == expected

    def in_child():
        os._exit(reply_and_logits(model) != expected)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(10):
                child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            done.set()
        busy.result()


def test_ctrl_c_in_a_long_prompt_leaves_the_session_as_it_was(model):
    session = model.session(10**6)
    session.feed(TOKENS[:3])
    # A shell's background job ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.feed([1] * 900_000)  # an hour's work
    signal.signal(signal.SIGINT, inherited)
    assert session.position == 3
    assert_array_equal(session.feed(TOKENS[3:5]), model.session().feed(TOKENS[:5]))


_SHORT_OF_MEMORY = """
import os, resource, sys, kernlet
def logits():
    return kernlet.LanguageModel(sys.argv[1]).session(50_000).feed(list(range(200))).tobytes()
expected, refusals = logits(), 0
unlimited = resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE")
for room in range(2, 1200, 11):
    resource.setrlimit(resource.RLIMIT_AS, (used + (room << 20), unlimited[1]))
    try:
        kernlet.set_threads(1 + room % 5)
        assert logits() == expected
    except (kernlet.Error, MemoryError) as error:
        assert isinstance(error, MemoryError) or "cannot allocate" in str(error), error
        refusals += 1
resource.setrlimit(resource.RLIMIT_AS, unlimited)
assert logits() == expected
print(refusals)
"""


@on_linux
def test_a_failed_allocation_is_an_error_wherever_it_comes(folder):
    assert 5 < int(run_python(_SHORT_OF_MEMORY, folder)) < 100  # of 109
