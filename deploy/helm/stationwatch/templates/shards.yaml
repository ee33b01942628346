{{- if not .Values.reshard.step }}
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
      terminationGracePeriodSeconds: 60
      containers:
        - name: stationwatch
          args: [run, --config, $(POD).yaml]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: http, containerPort: 9464}
          # A restart does not empty a full disk, and would take the page and the metrics away.
          startupProbe: {httpGet: &alive {path: "/healthz?exclude=storage", port: http}, periodSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: *alive, timeoutSeconds: 5, failureThreshold: 12}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          {{- include "stationwatch.container" . | nindent 10 }}
            - {name: state, mountPath: /state}
      {{- include "stationwatch.pod" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {{- include "stationwatch.claim" . | nindent 8 }}
{{- end }}
