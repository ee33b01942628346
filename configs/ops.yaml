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
  detector: cblof
  warmup: 150 steps        # history needed before the first score
  history: 3000 steps      # history that each refit learns from
  refit: 100 steps
  window: 12 steps
  features: [value, mean, long_mean, seasonal]
  relations: false         # judge each channel by its own past
  modes: 1
  time_of_day: false
  scaler: range            # spikes are normal up to the highest that was seen
  percentile: 100          # page on what is stranger than all of the history...
  margin: 1.2             # ...by this factor; raise it for fewer alerts
alerts:
  hold: 0                  # a single step can page
  clear: 60 steps
  relearn_after: 100 steps # then a change is the new normal, unless someone acknowledged it

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
