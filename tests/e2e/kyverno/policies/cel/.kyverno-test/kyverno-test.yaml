apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: cel}
policies: [../policies.yaml]
resources: [resources.yaml]
exceptions: [exception.yaml]
context: context.yaml
results:
  - {policy: few-replicas, isValidatingPolicy: true, kind: StatefulSet, resources: [small], result: pass}
  - {policy: few-replicas, isValidatingPolicy: true, kind: StatefulSet, resources: [large], result: fail}
  - {policy: few-replicas, isValidatingPolicy: true, kind: StatefulSet, resources: [agreed], result: skip}
  - {policy: no-token, isMutatingPolicy: true, kind: ServiceAccount, resources: [app], patchedResources: expected.yaml, result: pass}
  - {policy: copy-limits, isGeneratingPolicy: true, kind: Namespace, resources: [shop], generatedResource: expected.yaml, result: pass}
