"""Turns MQTT messages into samples."""
