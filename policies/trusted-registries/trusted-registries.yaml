# Refuses pods whose images come from a registry that is not trusted. Edits here take effect at once.
mode: enforce

config:
  # A registry, or a path within one. Whoever may annotate a Namespace can add more for it, in
  # reeve.dev/trusted-registries.
  registries: [registry.k8s.io, docker.io/library]
