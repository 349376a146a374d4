apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: sites}
spec:
  background: false
  rules:
    - name: owner
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions: {all: [{key: "{{ request.object.metadata.name || '' }}", operator: NotEquals, value: scratch}]}
      validate:
        failureAction: Enforce
        message: it needs an owner
        pattern: {metadata: {labels: {owner: "?*"}}}
    - name: live-is-pinned
      match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {stage: live}}}}]}
      validate:
        failureAction: Audit
        pattern: {spec: {containers: [{image: "!*:latest"}]}}
    - name: known-team
      match: {any: [{resources: {kinds: [Service]}}]}
      context: [{name: teams, configMap: {name: teams, namespace: platform}}]
      validate:
        failureAction: Audit
        deny: {conditions: {all: [{key: "{{ request.object.metadata.name }}", operator: NotEquals, value: "{{ teams.data.only }}"}]}}
    - name: keep
      match: {any: [{resources: {kinds: [ConfigMap], operations: [DELETE]}, clusterRoles: [edit]}]}
      validate:
        failureAction: Enforce
        deny: {conditions: {all: [{key: "{{ request.userInfo.username }}", operator: Equals, value: ann}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: shells}
spec:
  background: false
  rules:
    - name: no-shell
      match: {any: [{resources: {kinds: [Pod/exec]}}]}
      validate:
        failureAction: Enforce
        deny: {conditions: {all: [{key: sh, operator: AnyIn, value: "{{ request.object.command }}"}]}}
