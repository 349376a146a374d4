# In `A > B`, B waits for A. The words in brackets are the edge's gate and strength, unless those are `exists` and `soft`.
version: 1
cases:
  - name: a namespace and a definition go before what is in them
    order:
      objects:
        - Widget.example.com shop/w: {}
        - Namespace shop: {}
        - CustomResourceDefinition.apiextensions.k8s.io widgets.example.com:
            spec: {group: example.com, names: {kind: Widget}}
    expect:
      edges:
        - CustomResourceDefinition... widgets.example.com > Widget.example.com shop/w (established) (holds)
        - Namespace shop > Widget.example.com shop/w (holds)

  - name: a workload waits for its account, its rights and its settings
    order:
      objects:
        - Deployment.apps shop/web:
            spec: {template: {spec: {serviceAccountName: web, containers: [{envFrom: [{configMapRef: {name: web}}]}]}}}
        - ConfigMap shop/web: {}
        - ServiceAccount shop/web: {}
        - Role.rbac.authorization.k8s.io shop/web: {}
        - RoleBinding.rbac.authorization.k8s.io shop/web:
            roleRef: {kind: Role, name: web}
            subjects: [{kind: ServiceAccount, name: web}]
    expect:
      edges:
        - ConfigMap shop/web > Deployment.apps shop/web: spec.template.spec.containers[].envFrom[].configMapRef.name
        - Role.rbac... shop/web > RoleBinding.rbac... shop/web (hard): roleRef
        - RoleBinding.rbac... shop/web > Deployment.apps shop/web: subjects[]
        - ServiceAccount shop/web > Deployment.apps shop/web: serviceAccountName

  - name: a pod in a new namespace waits for the default account, which is not in the set
    order:
      objects: [Namespace shop: {}, Pod shop/web: {}]
    expect:
      edges:
        - Namespace shop > Pod shop/web (holds)
        - ServiceAccount shop/default > Pod shop/web (hard)

  - name: objects that name nothing wait for nothing
    order:
      objects: [ConfigMap shop/a: {}, Secret shop/b: {}]
    expect: {edges: []}
