import pytest
from hypothesis import HealthCheck, settings

import kernlet
from kernlet._host import describe_host

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_machine_settings():
    threads = kernlet.threads()
    yield
    kernlet.set_threads(threads)
    kernlet.set_max_isa(kernlet.available_isas()[-1])


@pytest.fixture(params=kernlet.available_isas())
def target(request):
    """Runs a test on every target that this CPU has. Gives the target's name in paths."""
    kernlet.set_max_isa(request.param)
    return request.param.removesuffix("-base").replace("-bf16", "-vnni")


@pytest.fixture(params=[name for name in kernlet.available_isas() if name.endswith(("portable", "-base"))])
def base_target(request):
    """The same for the kernels that have no use for a variant: all but the products."""
    kernlet.set_max_isa(request.param)
    return kernlet.isa()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def gpu():
    if reason := describe_host()["cuda"].get("unavailable"):
        pytest.skip(reason)
