{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $secret := print .Release.Name "-tls" }}
{{- if .Values.webhooks.existingSecret }}
{{- else if .Values.webhooks.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ quote $secret }}
  dnsNames: [{{ quote $host }}]
  issuerRef: {{ toJson .Values.webhooks.issuerRef }}
{{- else }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "reeve.metadata" (list . "-tls") | nindent 2 }}
{{- with lookup "v1" "Secret" .Release.Namespace $secret }}
data: {{ toJson .data }}
{{- else }}
{{- $authority := genCA "Reeve authority" 3650 }}
{{- $certificate := genSignedCert "Reeve" nil (list $host) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
