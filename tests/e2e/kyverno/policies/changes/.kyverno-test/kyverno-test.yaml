apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: changes}
policies: [../policies.yaml]
resources: [resources.yaml]
targetResources: [targets.yaml]
results:
  - {policy: defaults, rule: tier, kind: PersistentVolumeClaim, resources: [plain], patchedResources: expected.yaml, result: pass}
  - {policy: defaults, rule: tier, kind: PersistentVolumeClaim, resources: [fast], result: skip}
  - {policy: defaults, rule: has-tier, kind: PersistentVolumeClaim, resources: [plain, fast], result: pass}
  - {policy: namespaces, rule: quota, kind: Namespace, resources: [shop], generatedResource: expected.yaml, result: pass}
  - policy: namespaces
    rule: pull-secret
    kind: Namespace
    resources: [shop]
    cloneSourceResource: source.yaml
    generatedResource: expected.yaml
    result: pass
  - {policy: restart, rule: on-new-settings, kind: Deployment, resources: [shop/api], patchedResources: expected.yaml, result: pass}
