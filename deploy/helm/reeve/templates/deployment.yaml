{{- include "reeve.check" . }}
{{- include "reeve.checkUpgrade" . }}
{{- $plugins := .Values.plugins }}
{{- $listen := .Values.listenAddress }}
{{- $settings := include "reeve.settings" . | fromYaml }}
{{- /* If two of these have a file of the same name, the earlier one wins. */}}
{{- $configMaps := $plugins.configMaps | toStrings | reverse | uniq }}
{{- $bases := list }}
{{- range $configMaps }}{{ $bases = append $bases (print "/reeve/configmaps/" .) }}{{ end }}
{{- if $plugins.image }}{{ $bases = append $bases "/reeve/plugin-image" }}{{ end }}
{{- if $plugins.standard }}{{ $bases = append $bases "/reeve/standard/plugins" }}{{ end }}
{{- $bases = concat $bases ($settings.basePlugins | default list) }}
{{- $pullSecrets := .Values.registries.pullSecrets | toStrings | uniq }}
{{- $credentials := list }}
{{- range $pullSecrets }}{{ $credentials = append $credentials (print "/reeve/pull-secrets/" .) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
  annotations:
    reeve.dev/webhook-tokens: "1"
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "reeve.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "reeve.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        reeve.dev/settings: {{ include "reeve.settings" . | sha256sum | quote }}
        # A plugin's rights and its config reach a running pod at different times. A new pod starts with both.
        reeve.dev/rights: {{ include "reeve.pluginRules" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service named reeve would set variables such as REEVE_PORT.
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      {{- if ne .Values.priorityClassName "none" }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- /* The scheduler drops all preferences for a node that lacks one of their labels, and many have no zone. */}}
        {{- range $key, $action := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $action }}
          {{- /* Nodes that are cordoned or down, and pods that a rolling update is about to stop, don't count. */}}
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "reeve.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- with $plugins.standard }}
      initContainers:
        - name: standard-plugins
          image: {{ include "reeve.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [init, /reeve/standard, --only, {{ join "," . | quote }}]
          securityContext: {{ toJson $.Values.securityContext }}
          resources: {{ toJson $.Values.resources }}
          volumeMounts:
            - {name: standard, mountPath: /reeve/standard}
      {{- end }}
      containers:
        - name: reeve
          image: {{ include "reeve.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --leader-elect
            - --cluster-state
            - --state-owner={{ .Release.Name }}
            {{- if $plugins.objects }}
            - --plugin-objects
            {{- end }}
            {{- if .Values.reports }}
            - --reports
            {{- if .Values.rbac.create }}
            - --reports-owner={{ .Release.Name }}-reports
            {{- end }}
            {{- end }}
            - --remote-port=9441
            - --admin-listen={{ $listen }}:9440
            - --webhook-listen={{ $listen }}:9443
            - --webhook-service={{ .Release.Namespace }}/{{ .Release.Name }}:{{ .Values.webhooks.port }}
            - --tls-cert=/reeve/tls/tls.crt
            - --tls-key=/reeve/tls/tls.key
            {{- if .Values.webhooks.tokenSecret }}
            - --webhook-token-file=/reeve/token/token
            {{- end }}
            {{- if .Values.webhooks.manage }}
            - --manage-webhooks
            {{- if .Values.rbac.create }}
            - --webhook-owner={{ .Release.Name }}
            {{- end }}
            {{- end }}
            {{- if .Values.api.enabled }}
            - --api-listen={{ $listen }}:50051
            {{- end }}
          # As variables, these also reach the commands of `kubectl exec`.
          env:
            - {name: REEVE_CONFIG, value: /reeve/settings/reeve.yaml}
            - {name: REEVE_INSTALLATION, value: {{ .Release.Name | quote }}}
            - {name: REEVE_STATE, value: /reeve/state}
            - {name: REEVE_PLUGINS, value: /reeve/plugins}
            {{- with $bases }}
            - {name: REEVE_BASE_PLUGINS, value: {{ join "," . | quote }}}
            {{- end }}
            {{- with $credentials }}
            - {name: REEVE_REGISTRY_CREDENTIALS, value: {{ join "," . | quote }}}
            {{- end }}
            {{- if .Values.registries.ca }}
            - {name: REEVE_REGISTRY_CA, value: /reeve/settings/registry-ca.crt}
            {{- end }}
            {{- if .Values.policiesConfigMap }}
            - {name: REEVE_POLICIES, value: /reeve/policies}
            {{- end }}
            {{- if .Values.api.enabled }}
            {{- $_ := required "api.enabled needs settings.etcd" .Values.settings.etcd }}
            - name: REEVE_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ required "api.enabled needs api.adminSecret" .Values.api.adminSecret | quote }}
                  key: password
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: admin, containerPort: 9440}
            # It listens on loopback, so only a forwarded port reaches it.
            - {name: remote, containerPort: 9441}
            - {name: webhooks, containerPort: 9443}
            {{- if .Values.api.enabled }}
            - {name: api, containerPort: 50051}
            {{- end }}
          # A new pod answers once it has restored its state. It may then compile for minutes before it is ready.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: state, mountPath: /reeve/state}
            - {name: settings, mountPath: /reeve/settings, readOnly: true}
            - {name: tls, mountPath: /reeve/tls, readOnly: true}
            {{- if .Values.webhooks.tokenSecret }}
            - {name: token, mountPath: /reeve/token, readOnly: true}
            {{- end }}
            - {name: plugins, mountPath: /reeve/plugins, readOnly: true}
            {{- range $index, $name := $configMaps }}
            - {name: configmap-{{ $index }}, mountPath: {{ print "/reeve/configmaps/" $name | quote }}, readOnly: true}
            {{- end }}
            {{- range $index, $folder := $credentials }}
            - {name: pull-secret-{{ $index }}, mountPath: {{ quote $folder }}, readOnly: true}
            {{- end }}
            {{- if $plugins.standard }}
            - {name: standard, mountPath: /reeve/standard, readOnly: true}
            {{- end }}
            {{- if $plugins.image }}
            - {name: plugin-image, mountPath: /reeve/plugin-image, readOnly: true}
            {{- end }}
            {{- if .Values.policiesConfigMap }}
            - {name: policies, mountPath: /reeve/policies, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: settings, configMap: {name: {{ print .Release.Name "-settings" | quote }}}}
        - name: tls
          secret:
            secretName: {{ .Values.webhooks.existingSecret | default (print .Release.Name "-tls") | quote }}
        {{- with .Values.webhooks.tokenSecret }}
        - {name: token, secret: {secretName: {{ quote . }}}}
        {{- end }}
        - name: plugins
          projected:
            sources:
              {{- /* If two sources have a file of the same name, the later one is mounted. */}}
              - configMap: {name: {{ include "reeve.configsCopy" . | quote }}, optional: true}
              - configMap: {name: {{ print .Release.Name "-sidecars" | quote }}}
        {{- /* A pod must start without these. Reeve then serves the last good versions, and status says why. */}}
        {{- range $index, $name := $configMaps }}
        - {name: configmap-{{ $index }}, configMap: {name: {{ quote $name }}, optional: true}}
        {{- end }}
        {{- range $index, $name := $pullSecrets }}
        - {name: pull-secret-{{ $index }}, secret: {secretName: {{ quote $name }}, optional: true}}
        {{- end }}
        {{- if $plugins.standard }}
        - {name: standard, emptyDir: {}}
        {{- end }}
        {{- with $plugins.image }}
        - {name: plugin-image, image: {reference: {{ quote . }}}}
        {{- end }}
        {{- with .Values.policiesConfigMap }}
        - {name: policies, configMap: {name: {{ quote . }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
