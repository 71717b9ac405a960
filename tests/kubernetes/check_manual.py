"""The `console` blocks of docs/kubernetes.md, run in order, print what the page shows."""

import pytest

from tests import manual
from tests.kubernetes import api, node
from tests.kubernetes.chart import IMAGE

READERS_OWN = {"REPOSITORY": IMAGE["repository"], "TAG": IMAGE["tag"], "NODE": node.NAME}


@pytest.fixture
def _unlabelled_afterwards():
    yield
    api.kubectl("label", "node", node.NAME, "sublet-")


@pytest.mark.usefixtures("chart", "_unlabelled_afterwards")
def test_the_commands_print_what_the_page_shows():
    manual.follow("docs/kubernetes.md", **READERS_OWN)
