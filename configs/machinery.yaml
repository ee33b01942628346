# Pumps, fans and motors: fast readings from a machine that runs steadily.
mqtt:
  url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
inputs:
  - topic: plant/{station}/{channel}   # a bare number
  - topic: plant/{station}             # a JSON object of readings
timezone: UTC

step: auto                 # follows each station's reporting interval
channels:
#  vibration: {direction: up, max: 7.1}

model:
  detector: lof
  warmup: 3600 steps       # before the first score; long enough for the machine to warm through
  history: 20000 steps     # healthy history that each refit learns from
  refit: 300 steps
  window: 6 steps
  features: [mean]         # add roughness where fluctuation itself is the symptom
  relations: true          # expect each channel from the others
  modes: 4                 # operating states, such as off, idling and under load
  time_of_day: false
  scaler: zscore
  percentile: 99           # raise it, or the margin, for fewer alerts
  margin: 1.2
alerts:
  hold: 3 steps            # the score stays high this long before anyone is paged
  clear: 30 steps
  relearn_after: never     # a lasting change keeps firing until someone accepts it

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
