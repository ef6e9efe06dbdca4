"""Running Helm on the chart, apart from the user's own clusters and settings."""

import json
import os
import subprocess

import yaml

from tests.harness import ROOT

CHART = ROOT / "deploy" / "helm" / "toolq"
REQUIRED = {
    "image": "shop-tools:1",
    "existingSecret": "shop-secrets",
    "toolboxes": {"shop": {"target": "shop:tools"}},
}


class Helm:
    def __init__(self, programs, folder):
        self._program, self._folder = programs / "helm", folder

    def run(self, *arguments, values, kubeconfig=os.devnull):
        stated = self._folder / "values.json"
        stated.write_text(json.dumps(REQUIRED | values))
        return subprocess.run(
            [self._program, *arguments, CHART, "--values", stated],
            env={"HOME": str(self._folder), "KUBECONFIG": str(kubeconfig)},
            capture_output=True,
            text=True,
        )

    def render(self, **values):
        """The objects, by "Kind/name"."""
        ended = self.run("template", "toolq", values=values)
        assert ended.returncode == 0, ended.stderr
        objects = filter(None, yaml.safe_load_all(ended.stdout))
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload):
    (container,) = pod_of(workload)["containers"]
    return container


def variables_of(workload):
    return {v["name"]: v.get("value", v.get("valueFrom")) for v in container_of(workload)["env"]}
