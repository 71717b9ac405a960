import os

import pytest

from tests.kernel.conftest import make_agent, sandbox, script
from tests.kernel.enforcement.test_network import net_cls, wire
from tests.release.scenes import in_guest

__all__ = ["make_agent", "net_cls", "sandbox", "script", "wire"]


@pytest.fixture(autouse=True)
def _only_kernel_tests_in_the_guest(request):
    needs_kernel = "sandbox" in request.fixturenames or in_guest.mark in request.node.own_markers
    if os.environ.get("SUBLET_TEST_GUEST") == "1" and not needs_kernel:
        pytest.skip("needs no cgroup, so `make test` has shown it")
