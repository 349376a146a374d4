# Orders the writes of each reconcile by what the objects refer to. `reeve apply` carries its own copy.
mode: enforce

grant:
  # It sees what other plugins write to this source, less secret fields, and may hold their writes up.
  order: [kubernetes]
  objects:
    # To tell a claim that waits for its first consumer from one that is stuck.
    - kinds: [StorageClass.storage.k8s.io]
      verbs: [read]

# Room for a set of several hundred thousand objects. The defaults do for 100,000.
limits:
  memory: 1GiB
  output: 256MiB
  reconcileTime: 30s
