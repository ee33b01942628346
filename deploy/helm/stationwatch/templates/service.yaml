apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "stationwatch.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a shard without its broker still has a page and metrics
  selector: {{- include "stationwatch.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- merge (include "stationwatch.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name  # the rules and dashboards know the job as stationwatch
  selector:
    matchLabels: {{- include "stationwatch.labels" . | nindent 6 }}
  endpoints:
    - port: http
{{- end }}
