apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: requests}
policies: [../policies.yaml]
resources: [resources.yaml]
exceptions: [exception.yaml]
variables: values.yaml
userinfo: user.yaml
results:
  - {policy: sites, rule: owner, kind: Pod, resources: [web], result: pass}
  - {policy: sites, rule: owner, kind: Pod, resources: [shop/cart], result: fail}
  - {policy: sites, rule: owner, kind: Pod, resources: [scratch, legacy], result: skip}
  - {policy: sites, rule: owner, kind: Deployment, resources: [api], result: fail}
  - {policy: sites, rule: live-is-pinned, kind: Pod, resources: [cart], result: fail}
  - {policy: sites, rule: live-is-pinned, kind: Pod, resources: [web], result: skip}
  - {policy: sites, rule: known-team, kind: Service, resources: [red], result: pass}
  - {policy: sites, rule: known-team, kind: Service, resources: [blue], result: fail}
  - {policy: sites, rule: keep, kind: ConfigMap, resources: [deleted], result: fail}
  - {policy: sites, rule: keep, kind: ConfigMap, resources: [created], result: skip}
  - {policy: shells, rule: no-shell, kind: PodExecOptions, resources: [shell], result: fail}
