"""Receiving messages from an MQTT broker."""

from monitor.mqtt.subscriber import BrokerStatus, Subscriber

__all__ = ["BrokerStatus", "Subscriber"]
