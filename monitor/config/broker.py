"""How to reach the MQTT broker."""

from monitor.config.values import Section


class Broker(Section):
    url: str = "mqtt://127.0.0.1:1883"
    version: str = "5"
    client_id: str | None = None
