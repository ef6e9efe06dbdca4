"""A real etcd and kube-apiserver on loopback. No controller runs, so no pod does."""

import json
import secrets
import ssl
import subprocess

import httpx

from tests.harness import Process, eventually, free_port
from tests.integration.operations.clients import status_of


class Cluster:
    def __init__(self, programs, folder):
        etcd, peer, self.url = (f"http://127.0.0.1:{free_port()}" for _ in range(3))
        self.url = self.url.replace("http", "https")
        self._folder, self._token = folder, secrets.token_hex(16)
        key, tokens = folder / "accounts.key", folder / "tokens.csv"
        subprocess.run([programs / "openssl", "genrsa", "-out", key], check=True)
        tokens.write_text(f"{self._token},tests,tests,system:masters\n")
        commands = {
            "etcd": [
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
            ],
            "kube-apiserver": [
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={self.url.rpartition(':')[2]}",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/24",
                f"--cert-dir={folder}",
                f"--token-auth-file={tokens}",
                "--authorization-mode=RBAC",
                f"--service-account-issuer={self.url}",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                "--disable-admission-plugins=ServiceAccount",
            ],
        }
        self._processes = [
            Process([programs / name, *options], folder / f"{name}.log", env={})
            for name, options in commands.items()
        ]

    def wait_until_ready(self):
        def alive():
            for process in self._processes:
                assert process.popen.poll() is None, process.log
            return True

        certificate = self._folder / "apiserver.crt"
        eventually(lambda: alive() and (self._folder / "apiserver.key").exists(), 90)
        trust = ssl.create_default_context(cafile=certificate)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.api = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._token}"},
            verify=trust,
            trust_env=False,
            timeout=30,
        )
        eventually(lambda: alive() and status_of(self.api, "/readyz") == 200, 90)
        self.kubeconfig = self._folder / "kubeconfig"
        server = {"server": self.url, "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "tests", "cluster": server}],
            "users": [{"name": "tests", "user": {"token": self._token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def restricted_namespace(self):
        name = f"n{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.api.post("/api/v1/namespaces", json={"metadata": metadata}).raise_for_status()
        return name

    def define_keda_kind(self, kind):
        """A stand-in for KEDA's definition, which takes any spec."""
        plural, path = f"{kind.lower()}s", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        spec = {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.keda.sh"}, "spec": spec}
        self.api.post(path, json=definition).raise_for_status()
        eventually(lambda: kind in self.api.get("/apis/keda.sh/v1alpha1").text)

    def stop(self):
        for process in self._processes:
            process.kill()
