# A worked example: ten stations of a campus network, judged by one model that they share.
#
#   stationwatch simulate --interval 5m --out campus.csv
#   stationwatch replay campus.csv --config configs/campus-heating.yaml --report campus.html
#
# Each station-hour is a row of four features. A pressure that starts to flutter stays inside
# three standard deviations of its readings, but stands out in its hourly standard deviation.
inputs:
  - topic: plant/{station}
step: 1h
station_table: campus-stations.csv           # gives each station's rated_load
derived:
  load_ratio: heat_power / rated_load
channels:
  secondary_supply_temp: {features: mean}
  pressure: {features: std}                  # of the readings within the hour
  flow: {features: seasonal}                 # less the usual flow at this hour
  load_ratio: {features: mean}
  "*": {role: record}                        # stored, and there to derive from, but not scored

groups:
  campus:
    stations: ["*"]
    peers: true                              # or a cold front would page every station
model:
  scope: pooled
  detector: lof
  neighbours: 15
  window: 1 steps
  warmup: 14d
  history: 28d
  refit: 1d
alerts:
  hold: 4h
  clear: 4h
