mqtt:
  url: mqtt://mosquitto:1883
groups:
  substations: {stations: ["*"], preset: heating, peers: true}
state_dir: /var/lib/stationwatch/state
http:
  listen: 0.0.0.0:9464
  external_url: http://127.0.0.1:9464
  token: ${HTTP_TOKEN}
notify:
  - {type: alertmanager, url: "http://alertmanager:9093"}
