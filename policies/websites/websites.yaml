# Adds the kind Website to the object API, and serves each one from Kubernetes. Edits here take effect at once.
mode: enforce

config:
  # A Website runs in the Kubernetes namespace of the same name as its own. Grant each one below too.
  namespaces: [default]
  image: nginx:1.29-alpine

grant:
  domains: [api]
  serve:
    - Website
    - POST /{namespace}/websites/{name}/stop
  objects:
    - source: api
      kinds: [Website]
      verbs: [read, patch]
    - kinds: [ConfigMap, Deployment.apps, Service]
      verbs: [apply]
      namespaces: [default]
