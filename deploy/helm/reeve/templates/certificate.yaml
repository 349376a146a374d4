{{- include "reeve.check" . }}
{{- $secret := print .Release.Name "-tls" }}
{{- $hosts := list (printf "%s.%s.svc" .Release.Name .Release.Namespace) }}
{{- $addresses := list }}
{{- range toStrings .Values.webhooks.extraNames }}
{{- if regexMatch `^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$` . }}
{{- $addresses = append $addresses . }}
{{- else if regexMatch `^(\*\.)?([-a-zA-Z0-9]+\.)*[-a-zA-Z0-9]*[a-zA-Z][-a-zA-Z0-9]*$` . }}
{{- $hosts = append $hosts . }}
{{- else }}
{{- fail (printf "webhooks.extraNames: %q is neither a DNS name nor an IP address" .) }}
{{- end }}
{{- end }}
{{- if .Values.webhooks.existingSecret }}
{{- if .Values.webhooks.extraNames }}
{{- fail "webhooks.extraNames can't add to the certificate in webhooks.existingSecret" }}
{{- end }}
{{- else if .Values.webhooks.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ quote $secret }}
  dnsNames: {{ toJson $hosts }}
  {{- with $addresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  issuerRef: {{ toJson .Values.webhooks.issuerRef }}
{{- else }}
{{- $names := concat $hosts $addresses | sortAlpha | join "," }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $secret }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "reeve.metadata" (list . "-tls") | nindent 2 }}
  annotations:
    reeve.dev/names: {{ quote $names }}
{{- if eq $names (dig "metadata" "annotations" "reeve.dev/names" "" $live) }}
data: {{ toJson $live.data }}
{{- else }}
{{- /* New names get a new certificate from the same authority, which the API server may have been told to trust. */}}
{{- $authority := dict }}
{{- with dig "data" "ca.key" "" $live }}
{{- $authority = buildCustomCert (index $live.data "ca.crt") . }}
{{- else }}
{{- $authority = genCA "Reeve authority" 3650 }}
{{- end }}
{{- $certificate := genSignedCert "Reeve" $addresses $hosts 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  ca.key: {{ b64enc $authority.Key }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
