# The test gives each policy a binding, unless it has one here, and adds a selector to each binding.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, size: {type: integer}, colour: {type: string}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {env: prod}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: limits, namespace: shop}
data: {memory: 1Gi}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: memory}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  variables:
    - name: large
      expression: >
        object.spec.containers.filter(c, quantity(c.resources.?limits.memory.orValue('0')).isGreaterThan(quantity(params.data.memory)))
  validations:
    - expression: size(variables.large) == 0
      messageExpression: "'too large: %s'.format([variables.large.map(c, c.name)])"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: memory}
spec:
  policyName: memory
  validationActions: [Deny]
  paramRef: {name: limits, parameterNotFoundAction: Deny}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: warns}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*", "*/scale"], operations: ["*"]}]
  matchConditions:
    - {name: not-b, expression: "object.metadata.labels.tier != 'b'"}
  validations:
    - expression: namespaceObject.metadata.labels.env == 'test'
      messageExpression: >
        '%s %s %s %s'.format([request.operation, request.resource.resource, request.userInfo.groups, request.options.kind])
    - expression: has(object.spec.hostname) && oldObject == null && request.dryRun
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: warns}
spec: {policyName: warns, validationActions: [Warn, Audit]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ignores}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector: {matchLabels: {env: prod}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations:
    - expression: object.spec.nodeSelector.disk == 'a'
    - expression: object.spec.containers.exists(c, c.args[1] == 'b')
    - expression: object.spec.containers[0].image.startsWith('registry.example/')
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: patches}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  variables:
    - {name: operations, expression: "object.metadata.annotations.operations.split(',').map(it, it.split(' '))"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "variables.operations.map(it, JSONPatch{op: it[0], path: it[1], from: it[2], value: it[3]})"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: applies}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  variables:
    - {name: names, expression: "object.metadata.annotations.names.split(',')"}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{
            metadata: Object.metadata{labels: {'tier': 'new'}, finalizers: variables.names.map(name, 'example.com/' + name)},
            spec: Object.spec{
              containers: variables.names.map(name, Object.spec.containers{
                name: name,
                image: 'new',
                env: variables.names.map(name, Object.spec.containers.env{name: name, value: 'new'}),
                ports: [Object.spec.containers.ports{containerPort: 80, name: 'web'}],
                resources: Object.spec.containers.resources{limits: {'cpu': '1'}}
              })
            }
          }
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: reinvoked}
spec:
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - {name: not-b, expression: "object.metadata.labels.tier != 'b'"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/containers/0/args/-', value: namespaceObject.metadata.name}]"
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{spec: Object.spec{subdomain: 'n' + string(size(object.spec.containers[0].args))}}"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: oversteps}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          {
            'a': Object{spec: Object.spec{nodeSelector: {'disk': 'b'}}},
            'b': has(object.spec.hostname) ? Object{spec: Object.spec{hostname: null}} : Object{spek: 1},
            'c': Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', args: ['c']}]}},
            'd': Object{spec: Object.spec{securityContext: Object.spec.securityContext{runAsUser: 1000}}},
            'e': Object{spec: Object.specs{}}
          }[object.metadata.annotations.names.split(',')[0]]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: widget}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE]}]
  variables:
    - {name: names, expression: "object.metadata.annotations.names.split(',')"}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{
            metadata: Object.metadata{labels: {'tier': 'new'}},
            spec: Object.spec{
              tags: variables.names.map(name, name),
              parts: variables.names.map(name, Object.spec.parts{name: name, colour: 'red'}),
              free: Object.spec.free{list: [2]}
            }
          }
