apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: teams}
spec:
  rules:
    - name: deny
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: "?*"}}}}]}
      generate:
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        name: deny
        namespace: "{{request.object.metadata.name}}"
        synchronize: true
        generateExisting: true
        data: {spec: {podSelector: {}}}
    - name: registry
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: "?*"}}}}]}
      generate:
        apiVersion: v1
        kind: Secret
        name: registry
        namespace: "{{request.object.metadata.name}}"
        synchronize: true
        generateExisting: true
        clone: {namespace: ops, name: registry}
    - name: quota
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: "?*"}}}}]}
      generate:
        apiVersion: v1
        kind: ResourceQuota
        name: quota
        namespace: "{{request.object.metadata.name}}"
        synchronize: true
        data: {spec: {hard: {cpu: 0.5, memory: 1024Mi}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: notes}
spec:
  background: false
  rules:
    - name: count-edits
      match: {any: [{resources: {kinds: [ConfigMap], names: [notes]}}]}
      mutate:
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: "{{request.namespace}}", name: notes}]
        patchStrategicMerge: {data: {edits: "{{ @ }}+"}}
    - name: note-deletion
      match: {any: [{resources: {kinds: [ConfigMap], names: [notes], operations: [DELETE]}}]}
      generate:
        apiVersion: v1
        kind: Event
        name: "deleted.{{random('[a-z]{8}')}}"
        namespace: "{{request.namespace}}"
        data:
          involvedObject: {kind: ConfigMap, namespace: "{{request.namespace}}", name: "{{request.name}}"}
          message: "{{request.userInfo.username}} deleted it after {{request.oldObject.data.edits}}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: gates}
spec:
  rules:
    - name: closed
      match: {any: [{resources: {kinds: [Namespace], names: [new]}}]}
      generate:
        apiVersion: example.com/v1
        kind: Gate
        name: closed
        namespace: new
        synchronize: true
        generateExisting: true
        data: {spec: {port: 80}}
