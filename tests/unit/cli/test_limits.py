import json
from pathlib import Path

import pytest


def settings_of(cli, pack, *flags):
    """With no engine the run is broken, but its lock is written."""
    [lane] = json.loads(cli("docker", "run", pack, "--json", "--logs", "logs", *flags).out)
    return lane, json.loads(Path(lane["dir"], "lock.json").read_bytes())["settings"]


def test_limits_and_the_network_are_locked_and_a_replay_takes_only_those_that_are_harmless(cli, pack):
    lane, settings = settings_of(cli, pack, "--limit", "Boot = 900,log_size=1G", "--network", "None")
    [again] = json.loads(cli("rerun", lane["dir"], "--json", "--logs", "logs", "--limit", "hook=5").out)

    assert (settings["limits"], settings["offline"]) == ({"boot_seconds": 900, "log_bytes": 2**30}, True)
    replayed = json.loads(Path(again["dir"], "lock.json").read_bytes())["settings"]
    assert (replayed["limits"], replayed["offline"]) == ({"boot_seconds": 900, "hook_seconds": 5}, True)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--limit", "bot=9"], "Did you mean 'boot'?"),
        (["--limit", "boot"], "--limit boot takes a whole number of seconds"),
        (["--limit", "processes=0"], "--limit processes takes a whole number from 1"),
        (["--limit", "log-size=5"], "--limit log-size takes a size"),
        (["--network", "host"], "Unknown network 'host'"),
        (["--network", "none", "--with", "owner/other"], "--with can't have --network none"),
    ],
)
def test_what_is_wrong_is_named(cli, pack, flags, says):
    ended = cli("docker", "run", pack, *flags)

    assert (ended.code, says in ended.err) == (2, True), ended.err
