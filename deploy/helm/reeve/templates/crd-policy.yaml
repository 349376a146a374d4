{{- /*
gatekeeper writes a CRD for each template. RBAC can't limit that to a group, so its rule covers every CRD, and this
policy takes the rest back. It is left out if another rule is as wide, since that one was asked for.
*/}}
{{- include "reeve.check" . }}
{{- $rights := include "reeve.pluginRights" . | fromJson }}
{{- if and .Values.rbac.create (hasKey $rights "gatekeeper") }}
{{- $others := .Values.rbac.extraRules }}
{{- range omit $rights "gatekeeper" }}{{ $others = concat $others (.cluster | default list) }}{{ end }}

{{- $ofReports := .Values.reports | ternary (list "clusterreports.openreports.io" "reports.openreports.io") (list) }}
{{- $names := dict "UPDATE" $ofReports "DELETE" (list) }}
{{- $isWanted := true }}
{{- range $rule := get (include "reeve.rules" . | fromJson) "" }}
{{- $groups := $rule.apiGroups | default list }}
{{- $resources := $rule.resources | default list }}
{{- if and (or (has "apiextensions.k8s.io" $groups) (has "*" $groups)) (or (has "customresourcedefinitions" $resources) (has "*" $resources)) }}
{{- range $operation, $verbs := dict "UPDATE" (list "patch" "update" "*") "DELETE" (list "delete" "*") }}
{{- range $verbs }}
{{- if has . $rule.verbs }}
{{- $_ := set $names $operation (concat (get $names $operation) ($rule.resourceNames | default list)) }}
{{- if and (not $rule.resourceNames) (has $rule $others) }}{{ $isWanted = false }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if $isWanted }}
{{- $name := print .Release.Name "-crds" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "reeve.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], resources: [customresourcedefinitions], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: reeve
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}"
  validations:
    - expression: >-
        request.operation != "UPDATE" || oldObject.spec.group == "constraints.gatekeeper.sh" ||
        oldObject.metadata.name in {{ $names.UPDATE | uniq | sortAlpha | toJson }} ||
        (has(oldObject.metadata.annotations) && "reeve.dev/revision" in oldObject.metadata.annotations)
      message: Reeve may change only its own CRDs and those of constraints. The annotation reeve.dev/revision=0 hands another over.
      reason: Forbidden
    - expression: >-
        request.operation != "DELETE"{{ with $names.DELETE }} || oldObject.metadata.name in {{ uniq . | sortAlpha | toJson }}{{ end }}
      message: Reeve may not delete this CRD.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "reeve.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
