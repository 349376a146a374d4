# Settings for `reeve run`. Each key is also a flag and a variable: adminListen is --admin-listen
# and REEVE_ADMIN_LISTEN. Paths are relative to this file. `reeve run --help` lists them all.

plugins: plugins
policies: policies
state: .reeve

# With none, Reeve uses KUBECONFIG, then ~/.kube/config, then the pod's service account.
# kubeconfig: kubeconfig
# context: my-cluster

# etcd: https://127.0.0.1:2379
# etcdCa: etcd-ca.crt
# etcdUser: reeve
# etcdPasswordFile: etcd-password

# adminListen: 127.0.0.1:9440
# apiListen: 127.0.0.1:50051

# Masked for plugins that may not reveal them, even while secret-replication is not there to say so.
secretFields:
  - {kind: ClusterSecret.clustersecret.io, paths: [/data]}
