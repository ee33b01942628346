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
  warmup: 3600 steps       # before the first score; long enough for the machine to warm through
alerts:
  budget: 1/7d             # false alerts that a healthy machine may raise

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
