apiVersion: v1
kind: ConfigMap
metadata: {name: registry, namespace: ops}
data: {host: registry.example}
---
apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: ops, labels: {shared: "yes"}}
stringData: {token: hunter2}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: registry}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]
  variables:
    - {name: host, expression: "resource.Get('v1', 'configmaps', 'ops', 'registry').data.host"}
  validations:
    - expression: object.spec.containers.all(c, image(c.image).registry() == variables.host)
      messageExpression: "'images must come from ' + variables.host"
---
apiVersion: policies.kyverno.io/v1alpha1
kind: MutatingPolicy
metadata: {name: tier}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{metadata: Object.metadata{labels: {'in': namespaceObject.metadata.name}}}"
---
apiVersion: policies.kyverno.io/v1
kind: NamespacedValidatingPolicy
metadata: {name: curious, namespace: lab}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations:
    - expression: "false"
      messageExpression: string(resource.Get('v1', 'configmaps', 'ops', 'registry').data.host)
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: signed}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]
  matchConditions: [{name: only-one, expression: "request.name == 'checked'"}]
  validations:
    - expression: image.GetMetadata('registry.example/web') != null
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: registry}
spec:
  evaluation: {synchronize: {enabled: true}, generateExisting: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE]}]
  matchConditions: [{name: only-shop, expression: "object.metadata.name == 'shop'"}]
  generate:
    - expression: generator.Apply(object.metadata.name, [resource.List('v1', 'secrets', 'ops', {'shared':'yes'})])
