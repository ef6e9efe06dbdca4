"""A real `toolq serve`, and the ledger that the shop's tools write to."""

import json
import secrets
import sys

import httpx

from tests.harness import Process, eventually

SHOP = "tests.integration.gateway.shop:tools"
TOOLQ = [sys.executable, "-m", "toolq"]


class Gateway(Process):
    """Keywords are settings."""

    def __init__(self, fleet, **settings):
        self.token = settings.setdefault("gateway_token", secrets.token_hex(16)).strip()
        log_path = fleet.folder / f"gateway-{secrets.token_hex(4)}.log"
        super().__init__([*TOOLQ, "serve", "--port", "0"], log_path, fleet.env(**settings))

        def listening():
            assert self.popen.poll() is None, self.log
            return self.entries("listening")

        self.address = eventually(listening, 90)[0]
        self.url = f"http://127.0.0.1:{self.address['port']}"
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=60, trust_env=False
        )

    def entries(self, event=None):
        lines = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [entry for entry in lines if event in (None, entry["event"])]

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def post(self, path, body=None, **params):
        return self.http.post(path, json=body, params=params).raise_for_status().json()

    def run(self, *steps, wait_s=60, **body):
        params = {} if wait_s is None else {"wait_s": wait_s}
        return self.post("/v1/runs", {"plan": steps, **body}, **params)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.http.close()
        self.kill()


class Ledger:
    def __init__(self, folder):
        self._file, self._release = folder / "ledger", folder / "release"
        self._file.touch()
        self.path = str(self._file)
        self.hold = {"ledger": self.path, "until": str(self._release)}

    @property
    def lines(self):
        return self._file.read_text().split()

    def release(self):
        self._release.touch()


def problem_of(response, status, code):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert (body["status"], body["code"]) == (status, code)
    return body["detail"]
