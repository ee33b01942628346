apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "stationwatch.labels" . | nindent 4 }}
spec:
  {{- if not .Values.config.database }}
  clusterIP: None
  {{- end }}
  publishNotReadyAddresses: true  # a pod without its broker or database still has a page and metrics
  selector: {{- include "stationwatch.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
