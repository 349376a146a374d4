{{/* Checks the release and its values, and gives each list and map one form. A template that reads one begins with this. */}}
{{- define "reeve.check" -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" .Release.Name) }}
{{- fail (printf "the release's name, %q, also names a Service, so it must begin with a letter and have only lower-case letters, digits and hyphens" .Release.Name) }}
{{- end }}

{{- /* Under --reuse-values the defaults are those of the release before, which may lack any key. */}}
{{- range list "plugins" "registries" "access" }}
{{- include "reeve.shape" (list $.Values . "map") }}
{{- end }}
{{- include "reeve.keepStandardPlugins" . }}

{{- range list "image.pullSecrets" "plugins.standard" "plugins.configMaps" "registries.pullSecrets" "rbac.extraRules"
  "access.viewers" "access.operators" "webhooks.extraNames" "tolerations" "topologySpreadConstraints" "env"
  "extraVolumes" "extraVolumeMounts" }}
{{- include "reeve.shape" (list $.Values . "list") }}
{{- end }}
{{- range list "plugins.sidecars" "settings" "rbac.plugins" "webhooks.issuerRef" "monitoring.labels" "resources"
  "podSecurityContext" "securityContext" "podAnnotations" "podLabels" "nodeSelector" "affinity" }}
{{- include "reeve.shape" (list $.Values . "map") }}
{{- end }}
{{- range keys .Values.plugins.sidecars }}
{{- include "reeve.shapeAt" (list $.Values.plugins.sidecars . "map" (print "plugins.sidecars." .)) }}
{{- end }}
{{- range keys .Values.rbac.plugins }}
{{- include "reeve.shapeAt" (list $.Values.rbac.plugins . "map" (print "rbac.plugins." .)) }}
{{- end }}

{{- $standard := .Files.Get "files/standard.yaml" | fromYaml }}
{{- range .Values.plugins.standard }}
{{- if not (hasKey $standard .) }}
{{- fail (printf "plugins.standard: %q is none of %s" . (keys $standard | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- $_ := set .Values.plugins "objects" (ne (toString .Values.plugins.objects) "false") }}
{{- $_ := set .Values "reports" (ne (toString .Values.reports) "false") }}
{{- $_ := set .Values "priorityClassName" (.Values.priorityClassName | default "system-cluster-critical") }}
{{- end }}

{{/* Takes the root, a map, its path, and the list in files/keys.yaml that has the keys that Reeve accepts there. */}}
{{- define "reeve.checkKeys" -}}
{{- $known := get ((first .).Files.Get "files/keys.yaml" | fromYaml) (last .) }}
{{- $path := index . 2 }}
{{- range keys (index . 1) | sortAlpha }}
{{- if not (has . $known) }}{{ fail (printf "%s.%s: unknown key; expected one of %s" $path . (join ", " $known)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes the values, a path, and "list" or "map". */}}
{{- define "reeve.shape" -}}
{{- $parent := index . 0 }}
{{- $steps := splitList "." (index . 1) }}
{{- range initial $steps }}{{ $parent = get $parent . }}{{ end }}
{{- include "reeve.shapeAt" (list $parent (last $steps) (index . 2) (index . 1)) }}
{{- end }}

{{/*
Takes a map, a key, "list" or "map", and a path for the error. Null, {} and [] all mean empty, as does the list of one
empty string that `--set NAME={}` makes. A null in a map is dropped, which Helm does only where the chart has a default.
*/}}
{{- define "reeve.shapeAt" -}}
{{- $parent := index . 0 }}
{{- $shape := index . 2 }}
{{- $value := get $parent (index . 1) }}
{{- if kindIs "slice" $value }}{{ $value = compact $value }}{{ end }}
{{- if not $value }}
{{- $value = ternary (list) (dict) (eq $shape "list") }}
{{- else if not (kindIs (ternary "slice" "map" (eq $shape "list")) $value) }}
{{- fail (printf "%s: expected a %s" (index . 3) $shape) }}
{{- else if eq $shape "map" }}
{{- range $key, $item := $value }}{{ if kindIs "invalid" $item }}{{ $_ := unset $value $key }}{{ end }}{{ end }}
{{- end }}
{{- $_ := set $parent (index . 1) $value }}
{{- end }}

{{/* The text of reeve.yaml. */}}
{{- define "reeve.settings" -}}
{{- /* The delay is the time that a cluster takes to stop sending requests to a pod. */}}
{{- $settings := dict "shutdownDelay" "5s" }}
{{- /* Reeve also takes a key as its flag is spelled, but not both ways at once. */}}
{{- range $key, $value := .Values.settings }}
{{- $_ := set $settings (contains "-" $key | ternary (camelcase $key | untitle) $key) $value }}
{{- end }}
{{- include "reeve.checkKeys" (list . $settings "settings" "settings") }}
{{- range list "exemptNamespaces" "networkNamespaces" }}
{{- if hasKey $settings . }}
{{- include "reeve.shapeAt" (list $settings . "list" (print "settings." .)) }}
{{- $_ := set $settings . (get $settings . | toStrings) }}
{{- end }}
{{- end }}
{{- range $settings.trust }}
{{- range .publicKeys }}
{{- if not (or (contains "-----BEGIN" (toString .)) (hasPrefix "/" (toString .))) }}
{{- fail (printf "settings.trust: the pods have no file %q; use --set-file 'settings.trust[N].publicKeys[N]=FILE'" (toString .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $settings }}
{{- end }}
