"""From real use to the figures in the status."""

import json
import re

from pytest import approx

from tests.harness import consistently, eventually, loads
from tests.kernel.scenes import BATCH, WEB

NO_QOS = {"kind": "noop"}


def test_usage_slack_is_the_allocation_less_use_and_page_cache_is_not_use(sandbox, make_agent):
    sandbox.weight = 10_000  # so that the service gets its 0.4 cores on a busy machine
    web = sandbox.make("web")
    loads.hold(web, 290)  # the three interpreters make up the rest of 300 MiB
    loads.burn(web, cpus=0.4)
    loads.fill_page_cache(web, 400)
    agent = make_agent(WEB | {"resources": "cpus:1.5;mem:1024"}).start()

    def shows_the_slack():
        status = agent.status()
        assert status["allocated"] == {"cpus": 1.5, "mem": 1024}
        assert status["used"]["cpus"] == approx(0.4, abs=0.07)
        assert status["used"]["mem"] == approx(300, abs=15)
        assert status["usage_slack"]["cpus"] == approx(1.1, abs=0.07)
        assert status["usage_slack"]["mem"] == approx(724, abs=15)
        return True

    eventually(shows_the_slack)


def test_a_revocable_allocation_comes_off_the_offer_exactly(sandbox, make_agent):
    loads.sleep(sandbox.make("web"))
    job_rule = BATCH | {"resources": "cpus:0.25;mem:100"}
    agent = make_agent(WEB, job_rule, qos=NO_QOS).start()

    def offers_the_total_less(cpus, mem):
        status = agent.status()
        total = status["revocable_total"]
        assert total["cpus"] > cpus and total["mem"] > mem
        assert status["revocable_allocated"] == {"cpus": cpus, "mem": mem}
        left = {"cpus": total["cpus"] - cpus, "mem": total["mem"] - mem}
        assert status["oversubscribable"] == approx(left)
        return True

    eventually(lambda: offers_the_total_less(0, 0))
    job = sandbox.make("batch/job")
    loads.sleep(job)
    eventually(lambda: offers_the_total_less(0.25, 100))
    job.remove()
    eventually(lambda: offers_the_total_less(0, 0))


def test_a_file_in_tmpfs_counts_as_use(sandbox, make_agent):
    loads.fill_tmpfs(sandbox.make("web"), 100)
    agent = make_agent(WEB).start()
    eventually(lambda: agent.container("web")["used"]["mem"] == approx(105, abs=5))


def test_use_in_child_cgroups_counts_for_the_container(sandbox, make_agent):
    loads.hold(sandbox.make("web/a"), 40)
    loads.hold(sandbox.make("web/b/c"), 40)
    agent = make_agent(WEB).start()
    eventually(lambda: agent.container("web")["used"]["mem"] == approx(88, abs=8))


def test_the_roots_limits_are_the_capacity(sandbox, make_agent):
    sandbox.cpus, sandbox.mem_mib = 0.75, 640
    agent = make_agent().start()
    eventually(lambda: agent.status()["capacity"] == {"cpus": 0.75, "mem": 640})


def test_unmanaged_use_is_not_lent(sandbox, make_agent):
    sandbox.mem_mib = 640
    loads.sleep(sandbox.make("web"))
    loads.hold(sandbox.make("stranger"), 200)
    agent = make_agent(WEB).start()
    eventually(lambda: agent.status()["allocation_slack"]["mem"] == approx(640 - 128 - 205, abs=10))


def test_a_service_that_is_warming_up_lends_nothing(sandbox, make_agent):
    agent = make_agent(WEB, estimator={"kind": "usage", "warm_up": "1h"}).start()
    loads.sleep(sandbox.make("web"))
    eventually(lambda: agent.container("web")["used"]["cpus"] is not None)
    consistently(lambda: agent.status()["usage_slack"] == {"cpus": 0, "mem": 0})


def test_status_without_a_daemon_samples_by_itself(sandbox, make_agent):
    loads.hold(sandbox.make("web"), 50)
    result = make_agent(WEB).run("status", "--json")
    assert result.returncode == 0, result.stderr
    (web,) = json.loads(result.stdout)["containers"]
    assert (web["id"], web["used"]["mem"]) == ("web", approx(55, abs=5))


def test_the_default_estimator_lends_cautiously_from_the_start(sandbox, make_agent):
    sandbox.mem_mib = 2048
    loads.hold(sandbox.make("web"), 100)
    rule = WEB | {"resources": "cpus:1;mem:1024"}
    agent = make_agent(rule, estimator={"warm_up": "0s"}, qos=NO_QOS).start()

    def lends_some_of_the_slack():
        status = agent.status()
        assert status["used"]["mem"] + 100 < status["predicted_peak"]["mem"] < 1024
        assert status["usage_slack"]["cpus"] > 0
        return status["oversubscribable"]["mem"] > 500

    eventually(lends_some_of_the_slack)


def test_the_status_adds_up_and_names_a_burst(sandbox, make_agent):
    sandbox.mem_mib = 512
    loads.sleep(service := sandbox.make("system.slice/db.service"))
    agent = make_agent(estimator={"warm_up": "0s"}).start()
    burst = loads.hold(service, 360)
    eventually(lambda: agent.status()["used"]["mem"] > 360)
    burst.kill()
    eventually(lambda: agent.status()["used"]["mem"] < 20)
    shown = agent.run("status").stdout
    capacity, *parts = re.findall(
        r"(-?\d+) MiB", shown[shown.index("capacity") : shown.index("    lent")]
    )
    assert int(capacity) == sum(map(int, parts)) == 512 and int(parts[0]) >= 360
    said = " ".join(shown.split())
    assert re.search(
        r"a burst of system.slice/db.service to 36\d MiB counts .* another \d+ min", said
    )
