# Ten rules on pods, in the style of Gatekeeper's library. Each becomes a template and a constraint.
- kind: RequiredLabels
  parameters: {labels: [app.kubernetes.io/name, pod-template-hash]}
  rego: |
    violation[{"msg": msg}] {
      present := {key | input.review.object.metadata.labels[key]}
      wanted := {key | key := input.parameters.labels[_]}
      absent := wanted - present
      count(absent) > 0
      msg := sprintf("add the labels %v", [absent])
    }
- kind: AllowedRegistries
  parameters: {prefixes: [mirror.example.com/, registry.example.com/]}
  rego: |
    violation[{"msg": msg}] {
      container := containers[_]
      not strings.any_prefix_match(container.image, input.parameters.prefixes)
      msg := sprintf("%v pulls %v, which is from none of %v", [container.name, container.image, input.parameters.prefixes])
    }
- kind: PinnedTags
  parameters: {pattern: ':v?[0-9]+(\.[0-9]+)*$'}
  rego: |
    violation[{"msg": msg}] {
      container := containers[_]
      not regex.match(input.parameters.pattern, container.image)
      msg := sprintf("%v has no version in %v", [container.name, container.image])
    }
- kind: NoPrivileges
  parameters: {except: [registry.example.com/system/]}
  rego: |
    is_excepted(container) { startswith(container.image, input.parameters.except[_]) }
    violation[{"msg": msg}] {
      container := containers[_]
      not is_excepted(container)
      container.securityContext.privileged
      msg := sprintf("%v is privileged", [container.name])
    }
- kind: DroppedCapabilities
  parameters: {drop: [ALL]}
  rego: |
    violation[{"msg": msg}] {
      container := containers[_]
      dropped := {upper(name) | name := container.securityContext.capabilities.drop[_]}
      kept := {name | name := input.parameters.drop[_]} - dropped
      count(kept) > 0
      msg := sprintf("%v must drop %v", [container.name, kept])
    }
- kind: MemoryLimits
  parameters: {most: 1Gi}
  rego: |
    units := {"Ki": 1024, "Mi": 1048576, "Gi": 1073741824}
    bytes(text) = amount {
      factor := units[unit]
      endswith(text, unit)
      amount := to_number(trim_suffix(text, unit)) * factor
    }
    violation[{"msg": msg}] {
      container := containers[_]
      not container.resources.limits.memory
      msg := sprintf("%v has no memory limit", [container.name])
    }
    violation[{"msg": msg}] {
      container := containers[_]
      bytes(container.resources.limits.memory) > bytes(input.parameters.most)
      msg := sprintf("%v may use more than %v", [container.name, input.parameters.most])
    }
- kind: RequiredProbes
  parameters: {probes: [livenessProbe, readinessProbe], types: [httpGet, tcpSocket, exec]}
  rego: |
    has_probe(container, probe) { container[probe][input.parameters.types[_]] }
    violation[{"msg": msg}] {
      container := input.review.object.spec.containers[_]
      probe := input.parameters.probes[_]
      not has_probe(container, probe)
      msg := sprintf("%v has no %v", [container.name, probe])
    }
- kind: VolumeTypes
  parameters: {types: [configMap, emptyDir, projected, secret]}
  rego: |
    violation[{"msg": msg}] {
      used := {field | input.review.object.spec.volumes[_][field]; field != "name"}
      refused := used - {name | name := input.parameters.types[_]}
      count(refused) > 0
      msg := sprintf("volumes of the types %v are not allowed", [refused])
    }
- kind: NoHostNamespaces
  parameters: {fields: [hostIPC, hostNetwork, hostPID]}
  rego: |
    violation[{"msg": msg}] {
      field := input.parameters.fields[_]
      input.review.object.spec[field]
      msg := sprintf("%v may not set %v", [input.review.object.metadata.name, field])
    }
- kind: NoSecretsInVariables
  parameters: {words: [password, token]}
  rego: |
    violation[{"msg": msg}] {
      container := containers[_]
      variable := container.env[_]
      variable.value
      contains(lower(variable.name), input.parameters.words[_])
      msg := sprintf("%v has a secret in %v", [container.name, variable.name])
    }
