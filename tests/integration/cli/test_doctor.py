"""`toolq doctor`, on servers that are really in each state."""

import json

import pytest

from tests.harness import RedisServer, eventually
from tests.integration.cli.shell import toolq


@pytest.fixture
def server(tmp_path):
    server = RedisServer(tmp_path / "examined")
    yield server
    server.kill()


def findings(server):
    examined = toolq("doctor", "--json", "--redis-url", server.url, code=1)
    return {finding.pop("check"): finding for finding in json.loads(examined.stdout)}


def test_a_replica_is_a_problem(server, tmp_path):
    primary = RedisServer(tmp_path / "primary", "--repl-diskless-sync-delay", "0")
    try:
        server.client.replicaof("127.0.0.1", primary.port)
        eventually(lambda: server.client.info()["master_link_status"] == "up")
        version = findings(server)["version"]
    finally:
        primary.kill()
    assert version["level"] == "problem"
    assert "replica" in version["found"]
    assert "primary's URL" in version["remedy"]


def test_a_refused_info_is_a_warning_and_the_catalog_is_still_checked(server):
    server.client.execute_command("ACL", "SETUSER", "default", "-info")
    levels = {check: finding["level"] for check, finding in findings(server).items()}
    assert levels == {"redis": "ok", "settings": "warning", "catalog": "problem"}


@pytest.mark.parametrize(("share", "level"), [(0.9, "warning"), (2, "problem")])
def test_memory_that_is_full_or_nearly(server, share, level):
    server.client.setrange("filler", 50_000_000, "x")
    server.client.config_set("maxmemory", int(server.client.info()["used_memory"] / share))
    found = findings(server)
    assert found["memory"]["level"] == level
    assert "Raise maxmemory" in found["memory"]["remedy"]
    assert "scripts" not in found


def test_a_durable_server_has_no_finding_about_itself(tmp_path):
    server = RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always")
    try:
        assert [check for check, found in findings(server).items() if found["remedy"]] == [
            "catalog"
        ]
    finally:
        server.kill()
