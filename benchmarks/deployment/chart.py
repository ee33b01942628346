"""The chart's life as docs/deploy.md tells it: as a StatefulSet, and as a cluster."""

import json
from pathlib import Path

from benchmarks.deployment.cluster import Cluster, control_plane
from tests.support.programs import wait_until
from tests.support.servers import DEPLOY

_CHART = DEPLOY / "helm/stationwatch"
_VALUES = "--set=image.repository=example.org/stationwatch,secret=tokens,storage.className=disk"
_OF_CITY = "--selector=app.kubernetes.io/instance=city"


def chart(folder: Path) -> str:
    with control_plane(folder) as cluster:
        _provide_volumes(cluster, 2)
        city = "city", _CHART, _VALUES, "--set=shards=2"
        assert "nothing will page" in cluster.do("helm", "install", *city)
        wait_until(lambda: cluster.get("pods").keys() == {"city-0", "city-1"}, 60)

        _declare_operator_kinds(cluster)
        assert "nothing will page" not in cluster.do("helm", "upgrade", *city)
        assert cluster.get("servicemonitors").keys() == cluster.get("prometheusrules").keys()
        assert len(cluster.get("prometheusrules")["city"]["spec"]["groups"][0]["rules"]) == 2

        for change in ("shards=3", "storage.size=20Gi"):
            refusal = cluster.attempt("helm", "upgrade", *city, f"--set={change}")
            assert "Forbidden" in refusal.stderr, refusal
        _grow(cluster, city)
        _run_a_cluster(cluster)
        version = json.loads(cluster.do("kubectl", "version", "-o", "json"))["serverVersion"]
    return f"Kubernetes {version['gitVersion']} took the install, the growth and a cluster"


def _grow(cluster: Cluster, city: tuple[object, ...]) -> None:
    def pods() -> set[str]:
        return {pod["metadata"]["uid"] for pod in cluster.get("pods").values()}

    wait_until(
        lambda: all(c["status"]["phase"] == "Bound" for c in cluster.get("pvc").values()), 60
    )
    before, larger = pods(), {"spec": {"resources": {"requests": {"storage": "20Gi"}}}}
    claims = cluster.do("kubectl", "get", "pvc", _OF_CITY, "-o", "name").split()
    cluster.do("kubectl", "patch", *claims, "-p", json.dumps(larger))
    cluster.do("kubectl", "delete", "statefulset", "city", "--cascade=orphan")
    assert pods() == before
    cluster.do("helm", "upgrade", *city, "--set=storage.size=20Gi")
    wait_until(lambda: cluster.get("statefulsets")["city"]["status"]["replicas"] == 2, 60)
    sizes = [c["spec"]["resources"]["requests"]["storage"] for c in cluster.get("pvc").values()]
    assert sizes == ["20Gi", "20Gi"], sizes


def _run_a_cluster(cluster: Cluster) -> None:
    def nodes() -> int:
        return sum(name.startswith("nodes-") for name in cluster.get("pods"))

    release = "nodes", _CHART, _VALUES, "--set=config.database=postgresql://watch@db/watch"
    claims = cluster.get("pvc").keys()
    cluster.do("helm", "install", *release)
    wait_until(lambda: nodes() == 2, 60)
    cluster.do("helm", "upgrade", *release, "--set=shards=6")
    wait_until(lambda: nodes() == 3, 60)  # the old ones stay until a new one is ready
    assert cluster.get("pvc").keys() == claims


def _provide_volumes(cluster: Cluster, count: int) -> None:
    """Only a claim that is bound can grow. No driver stands behind these."""
    driver = "disk.example.org"
    cluster.create(
        "storage.k8s.io/v1", "StorageClass", "disk", provisioner=driver, allowVolumeExpansion=True
    )
    for n in range(count):
        spec = {
            "storageClassName": "disk",
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": driver, "volumeHandle": str(n)},
        }
        cluster.create("v1", "PersistentVolume", f"disk-{n}", spec=spec)


def _declare_operator_kinds(cluster: Cluster) -> None:
    """As the Prometheus operator would, but without its schemas."""
    group, anything = "monitoring.coreos.com", {"x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    versions = [version | {"schema": {"openAPIV3Schema": {"type": "object", **anything}}}]
    for kind in ("ServiceMonitor", "PrometheusRule"):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
        name = f"{names['plural']}.{group}"
        cluster.create("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
        cluster.do("kubectl", "wait", "--for=condition=Established", f"crd/{name}")
