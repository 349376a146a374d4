version: 1
mode: shadow
config: {level: restricted}
onError: ignore
required: true
digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
guard: {enabled: false, count: 1, percent: 2}
limits: {memory: 64MiB, decisionTime: 50ms, reconcileTime: 2s, output: 1MiB, actions: 9, log: 8KiB}
grant:
  crds: [widgets.example.com]
  allow: [api]
  order: [kubernetes]
  serve: [Site]
  domains: [api]
  objects:
    - kinds: [Secret]
      namespaces: [shop]
      verbs: [read, reveal, apply, adopt, create, patch, delete, mutate, use]
    - {source: etcd, kinds: [Key], prefixes: [/shop/], verbs: [read]}
