database: postgresql://stationwatch@postgres/stationwatch   # the password is in PGPASSWORD
shard: {count: 1}   # the stations are all peers, and so share a shard; the other node stands by
mqtt:
  url: mqtt://mosquitto:1883
groups:
  substations: {stations: ["*"], preset: heating, peers: true}
state_dir: /tmp/state
http:
  listen: 0.0.0.0:9464
  external_url: http://127.0.0.1:9464
  token: ${HTTP_TOKEN}
notify:
  - {type: alertmanager, url: "http://alertmanager:9093"}
