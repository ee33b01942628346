# Required: where you pushed the image of deploy/Dockerfile.
image:
  repository: ""
  tag: ""  # default: the chart's appVersion
imagePullSecrets: []

# Required: a Secret of yours with the key HTTP_TOKEN. Any of its keys can be ${NAME} in `config`.
secret: ""

# Stationwatch's config. The chart sets state_dir, http.listen, http.token, cluster.address and shard.
# With `database` it runs a cluster, as a Deployment that needs no storage. Without, it runs a
# StatefulSet with a volume for each shard.
config:
  mqtt:
    url: mqtt://mosquitto:1883
  # database: postgresql://stationwatch@postgres/stationwatch   # with PGPASSWORD in `secret`

shards: 1    # that divide the stations by hash. Only a cluster can change this later
replicas: 2  # a cluster's nodes

# The rest of this section is for a StatefulSet. In its `config`, {pod} becomes the pod's name and
# {index} its number; http.external_url, mqtt.client_id and heartbeat.url need one of the two.
# In place of `shards`, each entry of `split` is a shard, with its own keys over `config`.
split: []
#  - inputs: [{topic: "north/{station}"}, {topic: "weather/{station}"}]
#  - inputs: [{topic: "south/{station}"}, {topic: "weather/{station}"}]
#    shard: {context_only: [airport]}
storage:
  size: 10Gi  # to change it later, see "Growing the volumes" in docs/deploy.md
  className: ""

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 3Gi}

# For certificates and a station table.
volumes: []
volumeMounts: []

# A ServiceMonitor, and a PrometheusRule that pages for a dead cluster or shard.
serviceMonitor:
  enabled: auto  # where the cluster has the Prometheus operator; or true, or false
  labels: {}  # that your Prometheus selects both by, such as {release: kube-prometheus-stack}
  tokenKey: HTTP_TOKEN  # of `secret`. Any other key is added to the config as a viewer's token.
