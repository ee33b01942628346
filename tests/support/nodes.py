"""The real processes of a cluster."""

from contextlib import ExitStack, suppress

import httpx

from tests.support.daemon import Daemon
from tests.support.postgres import Cable
from tests.support.programs import wait_until


class Nodes(list):
    """Each has a `cable` of its own to a new database. Leaving stops them all."""

    def __init__(self, folder, count, postgres, broker_url, hook_url, lease, **settings):
        url, self._stack = postgres.new_database(), ExitStack()
        self.shards = settings.get("shard", {}).get("count", 1)
        for number in range(count):
            self._stack.callback((cable := Cable(postgres.port)).close)
            own = {"database": url.replace(f":{postgres.port}/", f":{cable.port}/")}
            own |= {"cluster": {"lease": lease}} | settings
            self.append(
                self._stack.push(Daemon(folder / f"n{number}", broker_url, hook_url, **own))
            )
            self[-1].cable = cable

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def subscribed(self, nodes=None):
        """How many shards each node that is running has at the broker."""
        counts = []
        for node in nodes or self.running():
            counts.append(0)
            with suppress(httpx.TransportError):
                counts[-1] = node.metric("broker_connected") or 0
        return counts

    def running(self):
        return [node for node in self if node.process and node.process.poll() is None]

    def wait_for_balance(self, nodes=None, shards=None, timeout=60):
        """Until these nodes have even shares of all shards, and each knows where the others are."""
        self.shards, nodes = shards or self.shards, nodes or self.running()

        def is_even():
            counts = self.subscribed(nodes)
            if sum(counts) != self.shards or max(counts) - min(counts) > 1:
                return False
            seen = [node.get("/api/v1/nodes").json() for node in nodes]
            return all(sorted(len(n["shards"]) for n in each) == sorted(counts) for each in seen)

        wait_until(is_even, timeout, lambda: "\n".join(node.log[-3000:] for node in self))

    def catch_up(self, broker, topic):
        for node in self.running():
            node.catch_up(broker, topic, shards=int(self.subscribed([node])[0]))
