import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agentd.cgroups.layout import UNIFIED, Layout
from agentd.tools.check.inspection import inspect
from tests.harness import eventually, loads
from tests.harness.agent import CHECKOUT, SUBLET
from tests.harness.engine import Engine
from tests.kernel.scenes import BATCH, WEB, heavy_parent, settings_of, without_hierarchies


def findings(agent, topic, level):
    """Each as its message and its remedy, on one line."""
    found = inspect(agent.config).findings
    return [f"{f.message} | {f.remedy}" for f in found if (f.topic, f.level) == (topic, level)]


def launched(agent, launcher):
    argv = [*launcher, *SUBLET, "check", "--json", "--config", agent.config]
    done = subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.stderr == ""
    return done.returncode, " ".join(f["message"] for f in json.loads(done.stdout)["findings"])


@pytest.fixture
def sound(sandbox):
    """A tree for WEB and BATCH with nothing wrong. Returns the job's cgroup."""
    sandbox.make("web")
    return sandbox.make("batch", weight=1).make("job")


def test_a_sound_host_passes_and_is_left_as_it_was(sound, make_agent):
    process = loads.sleep(sound)
    before = settings_of(sound, process)
    done = make_agent(WEB, BATCH).run("check")
    assert done.returncode == 0, done.stdout
    assert "no agent is running" in done.stdout
    assert settings_of(sound, process) == before


def test_it_needs_no_root(sound, make_agent):
    agent = make_agent(WEB, BATCH)
    agent.directory.chmod(0o755)
    # The capability lets it import from a checkout that is in root's home.
    reader = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    status, said = launched(agent, ["setpriv", "--reuid=65534", *reader])
    assert status == 0
    assert "matches batch/job" in said


def test_the_remedy_for_a_mixed_parent_works(sandbox, make_agent):
    sandbox.make("web")
    heavy_parent(sandbox).make("job")
    agent = make_agent(WEB, BATCH)
    (problem,) = findings(agent, "placement", "problem")
    assert "batch/job is mixed" in problem and "qos.lower_mixed_parents" in problem
    agent.configure(qos={"lower_mixed_parents": True})
    assert not findings(agent, "placement", "problem")


def test_a_placement_is_reported_before_any_work_arrives(sandbox, make_agent):
    sandbox.make("web")
    sandbox.make("batch")
    agent = make_agent(WEB, BATCH)
    assert "is lowered" in findings(agent, "placement", "ok")[0]
    assert "matches nothing" in findings(agent, "rules", "note")[0]


def test_a_parent_that_holds_a_service_is_never_to_be_lowered(sandbox, make_agent):
    for path in ("web", "apps/db", "apps/job", "sibling"):
        sandbox.make(path)
    rules = [{"match": path, "tier": "revocable"} for path in ("apps/job", "sibling")]
    agent = make_agent(WEB, WEB | {"match": "apps/db"}, *rules)
    (problem,) = findings(agent, "placement", "problem")
    assert "of apps/job is shared" in problem
    assert "holds a service or Sublet itself: move the work" in problem


@pytest.mark.parametrize(
    ("glob", "nearest"),
    [
        ("sytem.slice/postgres.service", "system.slice/postgres.service"),
        ("postgres.service", "system.slice/postgres.service"),
        ("system.slice/postgres", "system.slice/postgres.service"),
        ("system.slice/postfix.service", None),
    ],
)
def test_a_service_that_is_not_found_is_a_problem(sandbox, make_agent, glob, nearest):
    sandbox.make("system.slice/postgres.service")
    (problem,) = findings(make_agent(WEB | {"match": glob}), "rules", "problem")
    assert "matches nothing" in problem
    assert re.findall('nearest glob is "(.*)"', problem) == ([nearest] if nearest else [])


def test_a_shadowed_rule_is_a_problem_and_an_idle_catch_all_is_not(sound, make_agent):
    keep = WEB | {"match": "batch/job"}
    (problem,) = findings(make_agent(WEB, BATCH, keep), "rules", "problem")
    assert re.match(r"rule 3 .* never applies: rule 2 ", problem)
    assert not findings(make_agent(WEB, keep, BATCH), "rules", "problem")


def test_a_rule_refused_as_unsafe_is_reported_once_beside_an_agent(sound, make_agent):
    agent = make_agent(WEB | {"match": "batch/job"}, BATCH | {"match": "batch"}).start()
    done = agent.run("check")
    assert done.returncode == 1
    assert "an agent is running" in done.stdout
    assert " ".join(done.stdout.split()).count("batch holds the guaranteed batch/job") == 1


def test_containers_are_checked_by_name_and_a_silent_engine_is_named(sandbox, make_agent, tmp_path):
    by_name = {"name": "ci-*", "tier": "revocable"}
    with Engine(tmp_path) as engine:
        engine.run(sandbox, "ci-7")
        agent = make_agent(by_name, engines=[engine.socket])
        assert "matches ci-7" in findings(agent, "rules", "ok")[0]
        shadowed = make_agent(WEB | {"match": "docker/*"}, by_name, engines=[engine.socket])
        assert "takes ci-7" in findings(shadowed, "rules", "problem")[0]
    assert engine.socket in findings(agent, "rules", "problem")[0]


def test_a_job_without_the_cpu_controller_is_a_problem(sandbox, make_agent):
    sandbox.make("batch").make("job", without="cpu")
    assert "no cpu controller" in findings(make_agent(BATCH), "placement", "problem")[0]


def test_hierarchies_that_are_not_mounted_have_their_cost_stated(sandbox, sound, make_agent):
    launcher = without_hierarchies(sandbox, "unified", "freezer", "memory")
    status, said = launched(make_agent(WEB, BATCH), launcher)
    assert status == 1
    for words in ("cgroup v1", "no PSI", "no freezer", "no cgroup.kill", "no memory controller:"):
        assert words in said


@pytest.fixture
def start_daemon(sandbox, tmp_path):
    """Starts an idle process with the name and the arguments of an OOM daemon."""

    def start(name, *arguments):
        (tmp_path / name).symlink_to(shutil.which("sh"))
        script = "sleep infinity; :"
        process = sandbox.make("daemon").start(tmp_path / name, "-c", script, *arguments)
        eventually(lambda: Path(f"/proc/{process.pid}/comm").read_text().strip() == name)

    return start


@pytest.fixture
def v2_root(sandbox):
    if not (root := Layout.find(sandbox.cgroup_root).roots.get(UNIFIED)):
        pytest.skip("needs the v2 tree")
    return root.cgroup


def test_systemd_oomd_matters_only_where_it_watches_a_container(
    sound, make_agent, start_daemon, v2_root, tmp_path, monkeypatch
):
    def watching(path):
        dump = f"Swap Monitored CGroups:\nMemory Pressure Monitored CGroups:\n\tPath: {path}\n"
        (tmp_path / "oomctl").write_text(f"#!/bin/sh\nprintf '{dump}'\n")
        (tmp_path / "oomctl").chmod(0o755)
        return findings(make_agent(WEB, BATCH), "OOM daemons", "problem")

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    start_daemon("systemd-oomd")
    assert "kill in batch/job, web:" in watching("/")[0]
    assert "kill in web:" in watching(f"{v2_root}/web/worker")[0]
    assert not watching(f"{v2_root}/we")


def test_oomd_is_judged_by_its_kill_actions_and_earlyoom_is_a_note(
    sound, make_agent, start_daemon, v2_root, tmp_path
):
    actions = [
        {"name": "dump_cgroup_overview", "args": {"cgroup": f"{v2_root[1:]}/web"}},
        {"name": "kill_by_swap_usage", "args": {"cgroup": f"elsewhere,{v2_root[1:]}/bat*/*"}},
    ]
    config = tmp_path / "oomd.json"
    config.write_text("// a comment\n" + json.dumps({"rulesets": [{"actions": actions}]}))
    start_daemon("oomd", f"--config={config}")
    start_daemon("earlyoom")
    agent = make_agent(WEB, BATCH)
    assert "oomd can kill in batch/job:" in findings(agent, "OOM daemons", "problem")[0]
    assert "earlyoom" in findings(agent, "OOM daemons", "note")[0]


@pytest.mark.parametrize("discover", [True, False])
def test_it_lists_the_services_that_are_unprotected_and_why(sandbox, sound, make_agent, discover):
    loads.sleep(sandbox.make("system.slice/redis.service", mem_mib=64))
    loads.sleep(sandbox.make("system.slice/cron.service"))
    sandbox.make("system.slice/stopped.service")
    agent = make_agent(WEB, BATCH, discover=discover)
    notes = [note.partition(" |")[0] for note in findings(agent, "rules", "note")]
    running = "system.slice/cron.service, system.slice/redis.service"
    off = f"unprotected, as discover is false and no rule names them: {running}"
    assert notes == ([] if discover else [off])
    containers = agent.start().containers()
    assert [name in containers for name in running.split(", ")] == [discover, discover]
