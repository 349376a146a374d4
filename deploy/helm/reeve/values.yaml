image:
  # No image is published: build deploy/Containerfile, push it, and name it here.
  repository: reeve
  # By default the chart's appVersion. Quote a tag such as "1.0", which would otherwise be read as 1.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A drain never evicts the last ready replica. So with one replica, a drain waits until you have moved it.
replicas: 2

# If two sources have a file of the same name, the first of these wins: `sidecars`, the last ConfigMap, the image volume,
# the standard plugins.
plugins:
  # The plugins to run from Reeve's own image, each with its rights: any of admission-policy, api-rbac, api-schemas,
  # apply-order, chaos, etcd-cluster, gatekeeper, kube-rbac, kyverno, pod-security and secret-replication.
  # If this is not set, an install runs none, and an upgrade keeps those that run now. Tools that only render the chart,
  # such as Argo CD, must set it.
  # standard: []

  # Serve the cluster's Plugin objects.
  objects: true
  # ConfigMaps that hold NAME.wasm and NAME.yaml. A change takes effect with no restart.
  configMaps: []
  # An image whose root holds such files, mounted as an image volume.
  image: ""
  # Plugin configs by plugin name, such as `{chaos: {config: {paused: true}}}`. A change takes effect with no restart.
  # A standard plugin's is merged over its own config. Any other plugin's replaces its config, grant included.
  sidecars: {}

# For modules that come from a registry. The keys that must have signed them are in `settings.trust`.
registries:
  # Secrets of the type kubernetes.io/dockerconfigjson. A change to one takes effect with no restart.
  pullSecrets: []
  # A private certificate authority, as PEM text: `--set-file registries.ca=ca.crt`.
  ca: ""

# A ConfigMap of manifests, as the source `files`.
policiesConfigMap: ""

# Keep a report in each namespace on what the policies say of its objects. Reeve may then list most kinds but Secrets.
reports: true

# The keys of reeve.yaml. A change restarts the pods, one at a time.
settings:
  logFormat: json
  # The memory for each replica's sample of past requests, which `reeve backtest` uses. 0 keeps none.
  # maxRequestHistory: 8MiB

rbac:
  # If false, give the release's service account what `reeve rbac` prints.
  create: true
  # By plugin, as `reeve rbac --helm` prints them. A standard plugin that is not here gets what its own grant needs.
  plugins: {}
  # More rules for the ClusterRole, such as `bind` on a ClusterRole that chaos is to give to experiments.
  extraRules: []

# Who may use the command line from outside the cluster, as subjects of a RoleBinding: `[{kind: Group, name: sre}]`.
access:
  # `reeve status` and `reeve why`.
  viewers: []
  # Those, and `reeve plugin release` and `reeve plugin record`.
  operators: []

webhooks:
  port: 443
  # Reeve keeps the admission webhook configurations in step with its plugins.
  manage: true
  # More DNS names and IP addresses for the certificate. To authorize, an API server on the host's network needs one,
  # such as the Service's cluster IP, since it can't resolve the Service's name.
  extraNames: []
  # By default the chart makes a certificate, and keeps it across upgrades. Tools that only render the chart would
  # make a new one each time, so give them one of these two.
  # A Secret with tls.crt, tls.key and ca.crt.
  existingSecret: ""
  # An Issuer or ClusterIssuer of cert-manager that writes ca.crt: `{kind: ClusterIssuer, name: internal}`.
  issuerRef: {}
  # A Secret whose key `token` has the bearer tokens by which the API server asks Reeve to authorize, one a line.
  # Admission needs none.
  tokenSecret: ""

# The object API. It needs `settings.etcd`, and is served with the webhooks' certificate.
# SkyShift's clients speak only plain HTTP, so for them set `settings.apiTls: false`.
api:
  enabled: false
  port: 50051
  # A Secret whose key `password` is the first user's.
  adminSecret: ""

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, as your Prometheus selects them.
  labels: {}

# Of the interface to listen on. For IPv6, "[::]".
listenAddress: 0.0.0.0

resources:
  # Enough for the standard plugins while a Python plugin compiles. See `./dev bench cluster` in docs/performance.md.
  requests: {cpu: 250m, memory: 512Mi}
  # Compiles may take 1GiB of this, and large reviews 288MiB. With a lower limit, lower `settings.maxCompileMemory` too.
  limits: {memory: 2Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# `none` gives the pods no priority class.
priorityClassName: system-cluster-critical
# By default the replicas are spread over nodes, and over zones where they can be.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
env: []
extraVolumes: []
extraVolumeMounts: []
