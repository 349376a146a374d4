# Declares SkyShift's kinds in the object API, and defaults and checks what is written to them.
# Edits here take effect at once.
mode: enforce

# Without it the object API has no Roles to write, nor any other of these kinds.
required: true

config:
  # What else a Role may name, such as other plugins' plurals. SkyShift's client can't load a Role that does.
  extraResources: []
  # What else a Cluster's capacity may name, for a SkyShift that knows more accelerators.
  extraAccelerators: []

limits:
  # An object may be 1 MiB, and one of that size can take longer than the default.
  decisionTime: 2s

grant:
  domains: [api]
  # `pods` chooses the pods of a Job for logs and exec, and `probe` has a new Cluster checked for reach.
  serve: [Cluster, Endpoints, FilterPolicy, Job, Link, Namespace, Role, Service, pods, probe]
  objects:
    - source: api
      kinds: [Cluster, Endpoints, FilterPolicy, Job, Link, Namespace, Role, Service]
      verbs: [mutate]
    # For the manager of each cluster that a Job runs in.
    - source: api
      kinds: [Cluster]
      verbs: [read]
    # For the namespace `default`.
    - source: api
      kinds: [Namespace]
      verbs: [create]
