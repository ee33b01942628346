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
#  pressure: {min: 1, max: 10}         # hard limits work from the first reading

model:
  warmup: 14d              # history needed before the first score
  history: 28d             # older weather says little about this week's
  refit: 3d
alerts:
  budget: 1/30d            # false alerts that a healthy station may raise

groups:
  substations:
    stations: ["*"]
    peers: true            # what moves most of them is weather or the plant, not a fault

state_dir: ./state
http:
  listen: 127.0.0.1:9464
notify:
#  - {type: webhook, url: "http://127.0.0.1:8080/hook"}
