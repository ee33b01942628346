"""A Kubernetes control plane of our own, on loopback. It has no node, so pods stay Pending."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tests.support.programs import free_port, require, wait_until
from tests.support.servers import run, server

NAMESPACE = "trial"
_CONTROLLERS = (
    "statefulset,deployment,replicaset,garbagecollector,serviceaccount,persistentvolume-binder"
)


class Cluster:
    """Runs kubectl and helm against this cluster alone, whatever the user's own settings."""

    def __init__(self, kubeconfig: Path) -> None:
        own = {k: v for k, v in os.environ.items() if not k.startswith(("HELM_", "KUBE"))}
        cache = str(kubeconfig.parent / "cache")
        self._env = own | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": cache}

    def attempt(self, program: str, *arguments: object, **options: Any) -> Any:
        command = [require(program), *map(str, arguments)]
        return subprocess.run(
            command, env=self._env, capture_output=True, text=True, timeout=120, **options
        )

    def do(self, program: str, *arguments: object, **options: Any) -> str:
        done = self.attempt(program, *arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return str(done.stdout)

    def create(self, version: str, kind: str, name: str, **rest: Any) -> None:
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}
        self.do("kubectl", "create", "-f", "-", input=json.dumps(body))

    def get(self, kind: str) -> dict[str, Any]:
        """By name."""
        items = json.loads(self.do("kubectl", "get", kind, "-o", "json"))["items"]
        return {item["metadata"]["name"]: item for item in items}


@contextmanager
def control_plane(folder: Path) -> Iterator[Cluster]:
    store, peer, port = free_port(), free_port(), free_port()
    etcd, key, token = f"http://127.0.0.1:{store}", folder / "accounts.key", secrets.token_hex(16)
    run("openssl", "genrsa", "-out", key, "2048")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    address = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": f"{folder}/apiserver.crt",
    }
    context = {"cluster": "own", "user": "own", "namespace": NAMESPACE}
    settings = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "own", "cluster": address}],
        "users": [{"name": "own", "user": {"token": token}}],
        "contexts": [{"name": "own", "context": context}],
        "current-context": "own",
    }
    (kubeconfig := folder / "kubeconfig").write_text(json.dumps(settings))
    commands = {
        store: f"etcd --data-dir {folder}/etcd --listen-client-urls {etcd}"
        f" --advertise-client-urls {etcd} --listen-peer-urls http://127.0.0.1:{peer}",
        port: f"kube-apiserver --etcd-servers {etcd} --secure-port {port} --cert-dir {folder}"
        " --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none"
        f" --token-auth-file {folder}/tokens.csv --authorization-mode RBAC"
        f" --service-account-key-file {key} --service-account-signing-key-file {key}"
        " --service-account-issuer trial --service-cluster-ip-range 10.0.0.0/24",
        (own := free_port()): f"kube-controller-manager --kubeconfig {kubeconfig}"
        f" --bind-address 127.0.0.1 --secure-port {own} --leader-elect=false"
        f" --flex-volume-plugin-dir {folder}/plugins --controllers {_CONTROLLERS}",
    }
    cluster = Cluster(kubeconfig)
    with ExitStack() as stack:
        for listens, command in commands.items():
            program, *arguments = command.split()
            stack.enter_context(server([require(program), *arguments], listens, folder))
            if listens == port:
                ready = "kubectl", "get", "--raw", "/readyz"
                wait_until(lambda: cluster.attempt(*ready).returncode == 0, 90)  # noqa: B023
        cluster.do("kubectl", "create", "namespace", NAMESPACE)
        strictest = "pod-security.kubernetes.io/enforce=restricted"
        cluster.do("kubectl", "label", "namespace", NAMESPACE, strictest)
        yield cluster
