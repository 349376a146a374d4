apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: owners}
spec:
  rules:
    - name: has-owner
      match:
        any:
          - resources:
              kinds: [Pod]
              namespaceSelector: {matchLabels: {env: prod}}
      validate:
        failureAction: Enforce
        message: it needs an owner
        pattern: {metadata: {labels: {owner: "?*"}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: locked-down}
spec:
  validationFailureAction: Enforce
  rules:
    - name: no-exec
      match: {any: [{resources: {kinds: [Pod/exec]}}]}
      validate: {message: "{{ request.userInfo.username }} may not run {{ request.object.command[0] }}", deny: {}}
    - name: no-debugging
      match: {any: [{resources: {kinds: [Pod], names: ["*"]}}]}
      validate: {message: no debugging, pattern: {spec: {X(ephemeralContainers): "null"}}}
    - name: few-replicas
      match: {any: [{resources: {kinds: [autoscaling/v1/HorizontalPodAutoscaler]}}]}
      validate: {message: too many, pattern: {spec: {maxReplicas: "<10"}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: sidecar}
spec:
  rules:
    - name: inject
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {mesh: "yes"}}}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            annotations:
              mounts: "{{ to_string(length(request.object.spec.containers[].volumeMounts[])) }}"
          spec:
            containers: [{name: proxy, image: proxy}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: spot}
spec:
  rules:
    - name: tolerate
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {mesh: "yes"}}}}]}
      mutate:
        patchesJson6902: |
          - {op: add, path: /spec/tolerations/-, value: {key: spot, operator: Exists}}
