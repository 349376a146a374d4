{{- include "reeve.check" . }}
{{- if and .Values.reports .Values.rbac.create }}
{{- $name := print .Release.Name "-reports" }}
{{- $rules := dict }}
{{- /* What policies commonly judge. Secrets and custom kinds are left to `rbac.plugins` and `rbac.extraRules`. */}}
{{- range $group, $resources := dict
  "" "configmaps endpoints limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods podtemplates replicationcontrollers resourcequotas serviceaccounts services"
  "apiextensions.k8s.io" "customresourcedefinitions"
  "apps" "daemonsets deployments replicasets statefulsets"
  "autoscaling" "horizontalpodautoscalers"
  "batch" "cronjobs jobs"
  "networking.k8s.io" "ingressclasses ingresses networkpolicies"
  "policy" "poddisruptionbudgets"
  "rbac.authorization.k8s.io" "clusterrolebindings clusterroles rolebindings roles"
  "storage.k8s.io" "storageclasses" }}
{{- include "reeve.addRule" (list $rules "" $group $resources "list watch") }}
{{- end }}
{{- include "reeve.addRule" (list $rules "" "openreports.io" "clusterreports reports" "create delete get list patch watch") }}
{{- include "reeve.addRule" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "create patch" "clusterreports.openreports.io" "reports.openreports.io") }}
{{- /* To tell that a report is refused because its namespace is being deleted. */}}
{{- include "reeve.addRule" (list $rules "" "" "namespaces" "get") }}
{{- /* This role owns the reports, so they go when it does. */}}
{{- include "reeve.addRule" (list $rules "" "rbac.authorization.k8s.io" "clusterroles" "get" $name) }}
{{- $account := list (dict "kind" "ServiceAccount" "name" .Release.Name "namespace" .Release.Namespace) }}
{{- include "reeve.role" (dict "root" . "name" $name "rules" (get $rules "") "subjects" $account) }}

{{- /* Kubernetes adds this to `view`, `edit` and `admin`. The ClusterReport is not in it, as it names Secrets. */}}
{{- $view := list (dict "apiGroups" (list "openreports.io") "resources" (list "reports") "verbs" (list "get" "list" "watch")) }}
{{- $metadata := dict "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") }}
{{- include "reeve.role" (dict "root" . "name" (print .Release.Name "-view-reports") "rules" $view "metadata" $metadata) }}
{{- end }}
