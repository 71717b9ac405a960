"""These tests install the package, so they run only in the guest of `make test-package`."""

from pathlib import Path

import pytest

from tests.systemd.conftest import refuse_a_real_host

__all__ = ["refuse_a_real_host"]


@pytest.fixture(autouse=True)
def _only_the_packages_command(monkeypatch):
    Path("/usr/local/bin/sublet").unlink(missing_ok=True)
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin")
