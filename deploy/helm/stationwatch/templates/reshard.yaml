{{- with .Values.reshard.step }}
{{- $pods := list }}
{{- range until (include "stationwatch.count" $ | int) }}
{{- $pods = append $pods (printf "%s-%d" $.Release.Name .) }}
{{- end }}
{{- $old := eq . "move" | ternary $.Values.reshard.from list }}
{{- if and (eq . "move") (not $old) }}{{ fail "set reshard.from to the old volume claims" }}{{ end }}
{{- range $pods }}
---
# The StatefulSet takes this claim over, by its name.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: state-{{ . }}
  labels: {{- include "stationwatch.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "stationwatch.claim" $ | nindent 2 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ . }}-{{ $.Release.Revision }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: reshard
          args:
            - reshard
            {{- range $pods }}
            - {{ . }}.yaml
            {{- end }}
            {{- range $old }}
            - --from=/old/{{ . }}
            {{- else }}
            - --subscribe
            {{- end }}
            {{- range $.Values.reshard.args }}
            - {{ quote . }}
            {{- end }}
          {{- include "stationwatch.container" $ | nindent 10 }}
            {{- range $pods }}
            - {name: state-{{ . }}, mountPath: /state/{{ . }}, subPath: {{ . }}}
            {{- end }}
            {{- range $old }}
            - {name: {{ . }}, mountPath: /old/{{ . }}, subPath: {{ trimPrefix "state-" . }}}
            {{- end }}
      {{- include "stationwatch.pod" $ | nindent 6 }}
        {{- range $pods }}
        - {name: state-{{ . }}, persistentVolumeClaim: {claimName: state-{{ . }}}}
        {{- end }}
        {{- range $old }}
        - {name: {{ . }}, persistentVolumeClaim: {claimName: {{ . }}}}
        {{- end }}
{{- end }}
