{{- if not .Values.config.database }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "stationwatch.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ include "stationwatch.count" . }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: &selector
      {{- include "stationwatch.labels" . | nindent 6 }}
      stationwatch/layout: {{ include "stationwatch.layout" . }}
  template:
    metadata:
      labels: *selector
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - args: [run, --config, $(POD).yaml]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          {{- include "stationwatch.container" . | nindent 10 }}
            - {name: state, mountPath: /state}
      {{- include "stationwatch.pod" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.storage.size | quote }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}
