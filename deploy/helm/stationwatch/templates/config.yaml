apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ include "stationwatch.layout" . }}
  labels: {{- include "stationwatch.labels" . | nindent 4 }}
data:
  {{- $http := dict "listen" "0.0.0.0:9464" "token" "${HTTP_TOKEN}" }}
  {{- with $.Values.serviceMonitor.tokenKey }}{{ if ne . "HTTP_TOKEN" }}
  {{- $_ := set $http "tokens" (dict "prometheus" (dict "token" (printf "${%s}" .))) }}
  {{- end }}{{ end }}
  {{- if .Values.config.database }}
  {{- if regexMatch "://[^/@]*:[^$@][^@]*@|password=[^$]" .Values.config.database }}
  {{- fail "config.database goes into a ConfigMap: leave the password out, and put PGPASSWORD in the Secret" }}
  {{- end }}
  {{- $shard := dict "count" (int .Values.shards) }}
  {{- $fixed := dict "http" $http "state_dir" "/tmp/state" "shard" $shard "cluster" (dict "address" "http://${POD_IP}:9464") }}
  config.yaml: |
    {{- mergeOverwrite (deepCopy .Values.config) $fixed | toYaml | nindent 4 }}
  {{- else }}
  {{- $ids := list }}
  {{- $heartbeats := list }}
  {{- range $index := until (include "stationwatch.count" . | int) }}
  {{- $pod := printf "%s-%d" $.Release.Name $index }}
  {{- $own := dict "shard" (dict "index" $index "count" (int $.Values.shards)) }}
  {{- if $.Values.split }}{{ $own = deepCopy (index $.Values.split $index) }}{{ end }}
  {{- $fixed := dict "http" $http "state_dir" (printf "/state/%s" $pod) }}
  {{- $text := mergeOverwrite (deepCopy $.Values.config) $own $fixed | toYaml }}
  {{- $text = $text | replace "{pod}" $pod | replace "{index}" (toString $index) }}
  {{- $config := fromYaml $text }}
  {{- with ($config.mqtt).client_id }}{{ $ids = append $ids . }}{{ end }}
  {{- with $config.heartbeat }}{{ $heartbeats = append $heartbeats (pick . "url" "headers") }}{{ end }}
  {{ $pod }}.yaml: |
    {{- $text | nindent 4 }}
  {{- end }}
  {{- if ne (len $ids) (len (uniq $ids)) }}
  {{- fail "shards with one mqtt.client_id would evict each other: put {pod} in it, or remove it" }}
  {{- end }}
  {{- if ne (len $heartbeats) (len (uniq $heartbeats)) }}
  {{- fail "with one heartbeat.url, the living shards would hide a dead one: put {pod} or {index} in it, as in ${HEARTBEAT_{index}}" }}
  {{- end }}
  {{- end }}
