apiVersion: v2
name: stationwatch
description: Watches sensor fleets over MQTT and pages when a station misbehaves
version: 0.2.0
appVersion: 0.2.0
