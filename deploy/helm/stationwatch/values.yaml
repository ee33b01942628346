# Required: where you pushed the image of deploy/Dockerfile.
image:
  repository: ""
  tag: ""  # default: the chart's appVersion
imagePullSecrets: []

# Required: a Secret of yours with the key HTTP_TOKEN. Any of its keys can be ${NAME} in `config`.
secret: ""

# Stationwatch's config. The chart sets state_dir, http.listen, http.token and a hash shard's
# index and count. {pod} becomes the pod's name and {index} its number. With several shards,
# http.external_url, mqtt.client_id and heartbeat.url need one of the two.
config:
  mqtt:
    url: mqtt://mosquitto:1883

# The layout: a number of shards that divide stations by hash, or else a shard per entry of
# `split`, each with its own keys over `config`. Only `reshard` below can change it later.
shards: 1
split: []
#  - inputs: [{topic: "north/{station}"}, {topic: "weather/{station}"}]
#  - inputs: [{topic: "south/{station}"}, {topic: "weather/{station}"}]
#    shard: {context_only: [airport]}

# While `step` is set, a Job runs in place of the shards. See docs/shards.md.
reshard:
  step: ""  # subscribe, then move
  from: []  # the old release's volume claims
  args: []  # such as [--assign, "N*=NAME-0.yaml"]

storage:
  size: 10Gi  # to change it later, see "Growing the volumes" in docs/shards.md
  className: ""
resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 3Gi}

# For certificates and a station table.
volumes: []
volumeMounts: []

# A ServiceMonitor, and a PrometheusRule that pages for each dead shard.
serviceMonitor:
  enabled: auto  # where the cluster has the Prometheus operator; or true, or false
  labels: {}  # that your Prometheus selects both by, such as {release: kube-prometheus-stack}
  tokenKey: HTTP_TOKEN  # of `secret`. Any other key is added to the config as a viewer's token.
