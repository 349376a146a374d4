apiVersion: v1
kind: Service
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "reeve.selector" . | nindent 4 }}
  ports:
    - {name: webhooks, port: {{ .Values.webhooks.port }}, targetPort: webhooks}
    - {name: admin, port: 9440, targetPort: admin}
    {{- if .Values.api.enabled }}
    - {name: api, port: {{ .Values.api.port }}, targetPort: api}
    {{- end }}
