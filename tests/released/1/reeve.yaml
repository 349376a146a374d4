version: 1
plugins: plugins
basePlugins: [standard]
policies: policies
state: state
adminListen: 127.0.0.1:9440
installation: blue
maxPluginSize: 1MiB
maxRecordings: 1MiB
logLevel: info
logFormat: json
otlpEndpoint: http://127.0.0.1:4318
leaderElect: true
leaseDuration: 5s
leaseNamespace: reeve
shutdownDelay: 1s
local: false
kubeconfig: kubeconfig
context: blue
etcd: https://127.0.0.1:2379
etcdCa: ca.crt
etcdCert: etcd.crt
etcdKey: etcd.key
etcdUser: reeve
etcdPasswordFile: password
etcdRoot: /blue/
staleAfter: 1m
webhookListen: 127.0.0.1:9443
tlsCert: tls.crt
tlsKey: tls.key
tlsClientCa: clients.crt
tlsCa: ca.crt
manageWebhooks: true
webhookUrl: https://127.0.0.1:9443
webhookService: reeve/reeve
webhookOwner: reeve
exemptNamespaces: [kube-system]
maxRequests: 64
requestTimeout: 1s
decisionLog: decisions.log
logDecisions: all
apiListen: 127.0.0.1:50051
apiTls: true
apiRoot: /objects
apiAdmin: root
jwtSecretFile: jwt.key
tokenLifetime: 1h
inviteLifetime: 1h
allowStaleWrites: true
secretFields: [{source: kubernetes, kind: Widget.example.com, paths: [/spec/password]}]
sources:
  edge: {kubernetes: {kubeconfig: edge.kubeconfig, context: edge}}
  extra: {files: {directory: extra}}
  vault: {etcd: {url: "https://127.0.0.1:12379", ca: ca.crt, cert: etcd.crt, key: etcd.key, user: reeve, passwordFile: password}}
