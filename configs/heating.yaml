# District heating and other slow plant that follows the weather and the clock.
mqtt:
  url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
inputs:
  - topic: plant/{station}/{channel}   # a bare number
  - topic: plant/{station}             # a JSON object of readings
timezone: UTC

step: auto                 # follows each station's reporting interval
channels:
  outdoor_temp: {role: context}        # explains the others, and never alerts itself
  "*_temp": {min_deviation: 2.5}       # fewer degrees than this wake no one
#  pressure: {min: 1, max: 10}         # hard limits work from the first reading

model:
  detector: lof
  warmup: 14d              # history needed before the first score
  history: 28d             # healthy history that each refit learns from
  refit: 3d
  window: 1h
  features: [mean, roughness]
  relations: true          # expect each channel from the others
  modes: 4                 # operating states, such as heating, starting up and off
  time_of_day: true
  scaler: zscore
  percentile: 85           # raise it for fewer alerts
  margin: 1.02
alerts:
  hold: 3h                 # the score stays high this long before anyone is paged
  clear: 4h
  relearn_after: never     # a lasting change keeps firing until someone accepts it

groups:
  substations:
    stations: ["*"]
    peers: true            # what moves most of them is weather or the plant, not a fault

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
