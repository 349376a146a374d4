apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: defaults}
spec:
  rules:
    - name: tier
      match: {any: [{resources: {kinds: [PersistentVolumeClaim]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {+(tier): standard}}}}
    - name: has-tier
      match: {any: [{resources: {kinds: [PersistentVolumeClaim]}}]}
      validate: {failureAction: Enforce, pattern: {metadata: {labels: {tier: "?*"}}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: namespaces}
spec:
  rules:
    - name: quota
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: v1
        kind: ResourceQuota
        name: quota
        namespace: "{{ request.object.metadata.name }}"
        data: {spec: {hard: {pods: "10"}}}
    - name: pull-secret
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: v1
        kind: Secret
        name: pull
        namespace: "{{ request.object.metadata.name }}"
        clone: {namespace: platform, name: pull}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: on-new-settings
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: "{{ request.namespace }}", name: api}]
        patchStrategicMerge: {metadata: {annotations: {settings: "{{ request.object.data.revision }}"}}}
