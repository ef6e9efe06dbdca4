from tests.chaos.rig import LEASE_S, outcomes
from tests.harness import eventually, step
from toolq import Caller

GATED = "tests.chaos.gated:tools"
SUCCESS, LOST = ("success", False), ("worker_lost", True)


def test_a_dead_workers_share_lead_and_probe_come_back_and_its_dedupe_key_stays(new_rig):
    rig, caller = new_rig(lease_s=LEASE_S), Caller("ann")
    (doomed,) = rig.start(target=GATED)
    assert rig.call("probed", tag="failing").status == "error"
    eventually(lambda: rig.orchestrator.stats().tools["probed"].breaker == "half-open")

    tools = ("limited", "cached", "charge", "probed")
    steps = [step(tool, tag=tool, gate="go") for tool in tools]
    first = rig.submit(*steps, caller=caller)
    rig.ledger.wait_for("start", *tools)
    behind = rig.submit(step("limited", tag="behind"), *steps[1:3], caller=caller)
    eventually(lambda: len(rig.events(behind, "parked")) == 3)
    rig.start(target=GATED)
    doomed.kill()
    rig.ledger.open("go")

    assert outcomes(first) == [LOST, SUCCESS, LOST, LOST]
    assert outcomes(behind) == [SUCCESS, SUCCESS, LOST]
    assert rig.call("probed", tag="next probe").status == "success"
    assert rig.ledger.tags("start") == sorted([*tools, "cached", "behind", "next probe"])
