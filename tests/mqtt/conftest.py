import pytest

from monitor.config.broker import Broker
from monitor.mqtt import Subscriber
from monitor.mqtt.redelivery import Receipts
from tests.support.programs import wait_until


class Reader(Subscriber):
    stored = Receipts()  # as the daemon would commit them

    def ready(self):
        wait_until(lambda: self.status().subscribed, what=self.status)
        return self

    def problem(self, words):
        wait_until(lambda: words in (self.status().problem or ""), what=self.status)
        return self.status()

    def payloads(self, count, ack=True):
        """Takes until it has `count` payloads."""
        got = []

        def enough():
            while len(got) < count and (messages := self.take(count - len(got), 0.05)):
                got.extend(message.payload.decode() for message in messages)
                self.stored = self.receipts._replace(data=self.stored.data + self.receipts.data)
                if ack:
                    self.ack()
            return len(got) == count

        wait_until(enough, what=lambda: f"{len(got)} of {count}; {self.status()}")
        return got


@pytest.fixture
def subscribe():
    readers = []

    def start(url, filters=("plant/#",), then=None, stored=None, **settings):
        readers.append(reader := Reader(Broker(url=url, **settings), "watcher", filters, stored))
        if then:
            reader.set_filters(then)
        reader.start()
        return reader

    yield start
    for reader in readers:
        reader.stop()
