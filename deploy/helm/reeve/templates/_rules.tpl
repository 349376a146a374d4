{{/* Each template here gives RBAC rules as JSON, by namespace, with "" for the whole cluster. */}}

{{/* Not rules, but each plugin's `cluster` and `namespaces`, by its name. */}}
{{- define "reeve.pluginRights" -}}
{{- $standard := .Files.Get "files/standard.yaml" | fromYaml }}
{{- $rights := dict }}
{{- range .Values.plugins.standard }}{{ $_ := set $rights . (dig . "rights" dict $standard) }}{{ end }}
{{- range $plugin, $given := .Values.rbac.plugins }}{{ if $given }}{{ $_ := set $rights $plugin $given }}{{ end }}{{ end }}
{{- toJson $rights }}
{{- end }}

{{/* What the plugins need. */}}
{{- define "reeve.pluginRules" -}}
{{- $rights := include "reeve.pluginRights" . | fromJson }}
{{- $rules := dict }}
{{- include "reeve.addRules" (list $rules "" .Values.rbac.extraRules) }}
{{- range $plugin, $given := $rights }}
{{- range list "cluster" "namespaces" }}
{{- include "reeve.shapeAt" (list $given . "list" (printf "rbac.plugins.%s.%s" $plugin .)) }}
{{- end }}
{{- include "reeve.addRules" (list $rules "" $given.cluster) }}
{{- range $given.namespaces }}
{{- $namespace := required (printf "rbac.plugins.%s.namespaces: each needs a name" $plugin) .name | toString }}
{{- include "reeve.addRules" (list $rules $namespace (.rules | default list)) }}
{{- end }}
{{- end }}

{{- /* A plugin that applies objects may also delete them, and Reeve then needs the key that signs their marks. */}}
{{- $verbs := list }}
{{- range values $rules }}{{ range . }}{{ $verbs = concat $verbs (.resourceNames | empty | ternary .verbs (list) | default list) }}{{ end }}{{ end }}
{{- if or (has "delete" $verbs) (has "*" $verbs) }}
{{- $namespace := (include "reeve.settings" . | fromYaml).keyNamespace | default "kube-system" | toString }}
{{- include "reeve.addRule" (list $rules $namespace "" "secrets" "create get patch" (print .Release.Name "-ownership-key")) }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* What the plugins and the engine need together. A create can't be limited to a name. */}}
{{- define "reeve.rules" -}}
{{- $name := .Release.Name }}
{{- $own := .Release.Namespace }}
{{- $rules := include "reeve.pluginRules" . | fromJson }}
{{- include "reeve.addRule" (list $rules $own "coordination.k8s.io" "leases" "create") }}
{{- include "reeve.addRule" (list $rules $own "coordination.k8s.io" "leases" "get patch" $name) }}
{{- /* For the state that outlives the pods. The service account owns it. */}}
{{- include "reeve.addRule" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "create get patch" "savedchunks.reeve.dev" "savedstates.reeve.dev") }}
{{- include "reeve.addRule" (list $rules $own "reeve.dev" "savedstates" "create") }}
{{- include "reeve.addRule" (list $rules $own "reeve.dev" "savedstates" "get update" $name) }}
{{- include "reeve.addRule" (list $rules $own "reeve.dev" "savedchunks" "create delete get list") }}
{{- include "reeve.addRule" (list $rules $own "" "serviceaccounts" "get" $name) }}
{{- /* To check who sends a command from outside the cluster. */}}
{{- include "reeve.addRule" (list $rules "" "authentication.k8s.io" "tokenreviews" "create") }}
{{- /* An exemption may select namespaces by their labels, and covers the pods of the workloads that it names. */}}
{{- include "reeve.addRule" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "create get patch" "exemptions.reeve.dev") }}
{{- include "reeve.addRule" (list $rules "" "reeve.dev" "exemptions" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "reeve.dev" "exemptions/status" "patch") }}
{{- include "reeve.addRule" (list $rules "" "" "namespaces replicationcontrollers" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "apps" "daemonsets deployments replicasets statefulsets" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "batch" "cronjobs jobs" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "" "events" "create") }}
{{- if .Values.plugins.objects }}
{{- include "reeve.addRule" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "create get patch" "plugins.reeve.dev") }}
{{- include "reeve.addRule" (list $rules "" "reeve.dev" "plugins" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "reeve.dev" "plugins/status" "patch") }}
{{- /* Each replica says what it serves in a Lease of its own. */}}
{{- include "reeve.addRule" (list $rules $own "coordination.k8s.io" "leases" "create delete list patch watch") }}
{{- end }}
{{- if .Values.webhooks.manage }}
{{- $webhooks := "mutatingwebhookconfigurations validatingwebhookconfigurations" }}
{{- include "reeve.addRule" (list $rules "" "admissionregistration.k8s.io" $webhooks "create list watch") }}
{{- include "reeve.addRule" (list $rules "" "admissionregistration.k8s.io" $webhooks "delete patch" $name) }}
{{- include "reeve.addRule" (list $rules "" "rbac.authorization.k8s.io" "clusterroles" "get" $name) }}
{{- /* To find the network plugin. */}}
{{- if not (hasKey (include "reeve.settings" . | fromYaml) "networkNamespaces") }}
{{- include "reeve.addRule" (list $rules "" "apps" "daemonsets" "list watch") }}
{{- include "reeve.addRule" (list $rules "" "" "pods" "list") }}
{{- end }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* Takes the map to add to, a namespace, and a list of rules. */}}
{{- define "reeve.addRules" -}}
{{- $rules := first . }}
{{- $_ := set $rules (index . 1) (concat (get $rules (index . 1) | default list) (last .) | uniq) }}
{{- end }}

{{/* Takes the map to add to, a namespace, an API group, resources and verbs parted by spaces, and any names. */}}
{{- define "reeve.addRule" -}}
{{- $rule := dict "apiGroups" (list (index . 2)) "resources" (splitList " " (index . 3)) "verbs" (splitList " " (index . 4)) }}
{{- with slice . 5 }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- include "reeve.addRules" (list (first .) (index . 1) (list $rule)) }}
{{- end }}
