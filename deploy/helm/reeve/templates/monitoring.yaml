{{- include "reeve.check" . }}
{{- $labels := .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "reeve.selector" . | nindent 6 }}
  endpoints:
    - port: admin
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reeve.metadata" (list . "-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  reeve.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
