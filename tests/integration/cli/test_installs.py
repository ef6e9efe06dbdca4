"""`toolq demo`, installed as users install it and run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.harness import ROOT
from tests.integration.cli.shell import Running, toolq

# With a cold cache, they download every dependency.
pytestmark = pytest.mark.timeout(600)


def sh(*command, cwd=None):
    # Git's own variables, as in a hook, would point these commands at the checkout.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    copy = tmp_path / "repository"
    # With new files that are not yet added, since changed ones may import them.
    for name in sh("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    sh("git", "init", cwd=copy)
    sh("git", "add", ".", cwd=copy)
    sh("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=copy)
    return copy


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for name in ("worker", "orchestrator", "shop", "celery"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('imported the user’s {name}.py')")
    yield folder
    assert len(list(folder.iterdir())) == 4


def install(requirement, venv):
    constraints = ROOT / "constraints.txt"
    pinned = ("--constraint", constraints) if constraints.exists() else ()
    sh(find_uv_bin(), "venv", "--python", sys.executable, venv)
    sh(find_uv_bin(), "pip", "install", "--python", venv, *pinned, requirement, cwd=venv)
    return venv / "bin" / "toolq"


def test_the_wheel_runs_the_demo_which_approves_itself(repository, project, tmp_path):
    sh(find_uv_bin(), "build", "--wheel", "--python", sys.executable, cwd=repository)
    (wheel,) = (repository / "dist").glob("*.whl")
    program = install(wheel, tmp_path / "venv")

    done = toolq("demo", program=program, cwd=project)

    for said in ("scripted", "approves it itself", "Refunded 49.95", "holds 1 refund"):
        assert said in done.stdout
    waterfall = done.stdout.partition("The trace")[2]
    for row in (
        r"0 find_order .*■.* success",
        r"1 track_parcel .*×.*■.* success",
        r"2 ask_supplier .*×.* timeout",
        r"3 refund .*\?.*■.* success",
    ):
        assert re.search(row, waterfall)
    assert done.stderr == ""

    for extra, *command in (
        ("flower", "dev", "shop:tools", "--flower"),
        ("flower", "flower"),
        ("gateway", "serve"),
        ("mcp", "mcp"),
    ):
        lacking = toolq(*command, program=program, cwd=project, code=1)
        assert f"pip install '.[{extra}]'" in lacking.stderr


def test_an_install_from_git_runs_the_demo_which_asks_on_a_terminal(repository, project, tmp_path):
    program = install(f"toolq @ git+{repository.as_uri()}", tmp_path / "venv")

    with Running(program, "demo", cwd=project, terminal=True) as demo:
        demo.expect("Approve?")
        demo.type("n")
        assert demo.exit_code() == 0
        assert "rejected by you" in demo.printed
        assert "holds 0 refunds" in demo.printed
