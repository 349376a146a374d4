{{- $standard := .Files.Get "files/standard.yaml" | fromYaml }}
{{- range .Values.plugins.standard }}
{{- if not (hasKey $standard .) }}
{{- fail (printf "plugins.standard: %q is none of %s" . (keys $standard | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reeve.metadata" (list . "-settings") | nindent 2 }}
data:
  {{- /* The delay is the time that a cluster takes to stop sending requests to a pod. */}}
  reeve.yaml: {{ mergeOverwrite (dict "shutdownDelay" "5s") .Values.settings | toYaml | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reeve.metadata" (list . "-sidecars") | nindent 2 }}
data:
  {{- range $name, $changes := .Values.plugins.sidecars }}
  {{ print $name ".yaml" | quote }}: {{ mergeOverwrite (dig $name "sidecar" dict $standard) $changes | toYaml | quote }}
  {{- else }} {}
  {{- end }}
