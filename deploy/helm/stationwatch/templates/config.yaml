apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ include "stationwatch.layout" . }}
  labels: {{- include "stationwatch.labels" . | nindent 4 }}
data:
  {{- range $index := until (include "stationwatch.count" . | int) }}
  {{- $pod := printf "%s-%d" $.Release.Name $index }}
  {{- $own := dict "shard" (dict "index" $index "count" (int $.Values.shards)) }}
  {{- if $.Values.split }}{{ $own = deepCopy (index $.Values.split $index) }}{{ end }}
  {{- $http := dict "listen" "0.0.0.0:9464" "token" "${HTTP_TOKEN}" }}
  {{- $fixed := dict "http" $http "state_dir" (printf "/state/%s" $pod) }}
  {{- $config := mergeOverwrite (deepCopy $.Values.config) $own $fixed }}
  {{ $pod }}.yaml: |
    {{- toYaml $config | replace "{pod}" $pod | nindent 4 }}
  {{- end }}
