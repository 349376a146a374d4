apiVersion: reeve.dev/v1
kind: AccessRule
metadata: {name: freeze}
spec:
  effect: Deny
  subjects: [{kind: Group, name: developers}]
  exceptSubjects: [{kind: User, name: ann}]
  namespaceSelector: {matchLabels: {env: prod}}
  rules: [{apiGroups: [apps], resources: [deployments], resourceNames: [web], verbs: [patch]}]
  notBefore: "2020-01-01T00:00:00Z"
  notAfter: "2120-01-01T00:00:00+09:00"
---
apiVersion: reeve.dev/v1
kind: EtcdCluster
metadata: {namespace: default, name: db}
spec:
  replicas: 3
  image: example.com/etcd:3.5
  storage: {size: 4Gi, className: fast}
  resources: {requests: {cpu: 100m}}
  affinity: {nodeAffinity: {}}
  tolerations: [{key: storage, operator: Exists}]
  quotaBackendBytes: 1073741824
  autoCompactionRetention: 1h
  rootPasswordSecretRef: {name: root, key: password}
---
apiVersion: reeve.dev/v1
kind: EtcdUser
metadata: {namespace: default, name: orders}
spec:
  clusterRef: {name: db}
  username: shop
  prefix: orders/
  access: read
  passwordSecretRef: {name: orders, key: password}
  adopt: true
  deleteData: true
---
apiVersion: clustersecret.io/v1
kind: ClusterSecret
metadata: {name: registry}
matchNamespace: [default]
avoidNamespaces: [kube-.*]
type: Opaque
data: {token: c2FtcGxl}
---
apiVersion: chaostoolkit.org/v1
kind: ChaosToolkitExperiment
metadata: {namespace: default, name: outage}
spec:
  namespace: chaostoolkit-run
  pod: {image: example.com/chaostoolkit:1, chaosArgs: [run, experiment.json]}
  schedule: {kind: cronJob, value: "0 3 * * *"}
