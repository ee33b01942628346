# Servers and services: spiky metrics whose normal changes with every release.
mqtt:
  url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
inputs:
  - topic: plant/{station}/{channel}   # a bare number
  - topic: plant/{station}             # a JSON object of readings
timezone: UTC

step: auto                 # follows each station's reporting interval
channels:
#  latency_ms: {direction: up, min_deviation: 50}

model:
  warmup: 150 steps        # history needed before the first score
  time_of_day: true        # load follows the clock, on weekends too
alerts:
  budget: 1/7d             # false alerts that a healthy service may raise
  hold: 0                  # a single spike is an incident
  clear: 60 steps
  relearn_after: 100 steps # then a change is the new normal, unless someone acknowledged it

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
