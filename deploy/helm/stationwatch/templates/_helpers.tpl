{{- define "stationwatch.count" -}}
{{- if and .Values.split .Values.config.database }}{{ fail "a cluster divides its stations by hash: set shards, not split" }}{{ end -}}
{{- if (.Values.reshard).step }}{{ fail "reshard is gone; see From SQLite and back in docs/shards.md" }}{{ end -}}
{{- if and .Values.split (gt (int .Values.shards) 1) }}{{ fail "set shards or split, not both" }}{{ end -}}
{{- len .Values.split | default (int .Values.shards) -}}
{{- end }}

{{/* In the selector, which Kubernetes lets no one change: an upgrade cannot strand stations. */}}
{{- define "stationwatch.layout" -}}
{{- $parts := list (include "stationwatch.count" .) -}}
{{- range .Values.split }}{{ $parts = append $parts (pick . "inputs" "shard") }}{{ end -}}
{{- toJson $parts | sha256sum | trunc 8 | printf "layout-%s" -}}
{{- end }}

{{- define "stationwatch.labels" -}}
app.kubernetes.io/name: stationwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Not empty if the Prometheus operator is to watch the shards. */}}
{{- define "stationwatch.monitored" -}}
{{- $enabled := toString .Values.serviceMonitor.enabled -}}
{{- $possible := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $possible) }}yes{{ end -}}
{{- end }}

{{/* What the Deployment and the StatefulSet share. Each ends in a list that its user may add to. */}}
{{- define "stationwatch.container" -}}
name: stationwatch
ports:
  - {name: http, containerPort: 9464}
# A restart mends neither a full disk nor a lost database, and would take the page and the metrics away.
startupProbe: {httpGet: &alive {path: "/healthz?exclude=storage", port: http}, periodSeconds: 5, failureThreshold: 120}
livenessProbe: {httpGet: *alive, timeoutSeconds: 5, failureThreshold: 12}
readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
workingDir: /etc/stationwatch
envFrom:
  - secretRef: {name: {{ required "set secret to a Secret with the key HTTP_TOKEN" .Values.secret | quote }}}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: config, mountPath: /etc/stationwatch, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "stationwatch.pod" -}}
terminationGracePeriodSeconds: 60
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: config, configMap: {name: {{ .Release.Name }}-{{ include "stationwatch.layout" . }}}}
  - {name: tmp, emptyDir: {}}
  {{- range .Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
