{{- if include "stationwatch.monitored" . }}
{{- $labels := merge (include "stationwatch.labels" . | fromYaml) .Values.serviceMonitor.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  jobLabel: app.kubernetes.io/name  # the rules and dashboards know the job as stationwatch
  selector:
    matchLabels: {{- include "stationwatch.labels" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: {name: {{ quote .Values.secret }}, key: {{ quote .Values.serviceMonitor.tokenKey }}}
---
# A pod that was never scheduled is no target, so only a rule that names it can miss it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  groups:
    - name: stationwatch-shards
      rules:
        {{- if .Values.config.database }}
        - alert: StationwatchClusterDown
          expr: absent(stationwatch_healthy{namespace={{ quote .Release.Namespace }}, service={{ quote .Release.Name }}} == 1)
          for: 2m
          labels: {severity: critical, namespace: {{ quote .Release.Namespace }}}
          annotations: {summary: No node of {{ .Release.Name }} works. No station is watched.}
        {{- else }}
        {{- range until (include "stationwatch.count" . | int) }}
        {{- $pod := printf "%s-%d" $.Release.Name . }}
        - alert: StationwatchShardDown
          expr: absent(up{namespace={{ quote $.Release.Namespace }}, pod={{ quote $pod }}} == 1)
          for: 2m
          labels: {severity: critical, namespace: {{ quote $.Release.Namespace }}, pod: {{ quote $pod }}}
          annotations: {summary: The shard {{ $pod }} does not run or answer. Its stations are not watched.}
        {{- end }}
        {{- end }}
{{- end }}
