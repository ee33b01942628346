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
