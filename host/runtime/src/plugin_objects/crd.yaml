# Every map keeps unknown keys, and every key that narrows a grant or a match keeps a null. The API server would
# otherwise drop them silently for a client that does not validate strictly. Reeve refuses them by name in the status.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugins.reeve.dev
  annotations:
    # Raise it with each change to this file. Reeve replaces only a CRD that has a lower number.
    reeve.dev/revision: "2"
spec:
  group: reeve.dev
  scope: Cluster
  names: {kind: Plugin, listKind: PluginList, plural: plugins, singular: plugin}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .status.mode}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Serving, type: string, jsonPath: .status.serving}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Candidate, type: string, jsonPath: .status.candidate.state, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            A WebAssembly plugin that Reeve runs. Whoever can write one can use all of Reeve's rights, and can switch
            every policy off.
          type: object
          required: [spec]
          x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 63
              message: "metadata.name: a plugin's name has at most 63 characters"
            - rule: "!self.metadata.name.endsWith('.candidate')"
              message: "metadata.name: it can't end in .candidate; put a version on trial in spec.candidate"
          properties:
            spec:
              description: The module, and the keys of a plugin config.
              type: object
              required: [module]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                module: &module
                  description: >-
                    oci://REGISTRY/REPOSITORY:TAG@sha256:DIGEST for a module in a registry, or builtin:NAME for one
                    that Reeve carries. The digest may be left out under a prefix of Reeve's setting `trust`.
                  type: string
                  pattern: "^(oci://|builtin:).+"
                mode:
                  description: >-
                    enforce (the default); warn, which allows a violation with a warning; audit, which allows it
                    silently; shadow, which only compares verdicts; or off. Only enforce mutates and writes. kubectl
                    reads an unquoted off as false, which means the same.
                  x-kubernetes-preserve-unknown-fields: true
                  enum: [enforce, warn, audit, shadow, "off", false]
                match: &match
                  description: Which requests the plugin is asked about. A request must meet every key.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    namespaces:
                      description: Only these namespaces, and cluster-scoped objects. A * stands for any text.
                      type: array
                      nullable: true
                      items: {type: string}
                    excludeNamespaces:
                      description: Not these namespaces. A * stands for any text.
                      type: array
                      items: {type: string}
                    namespaceSelector:
                      description: Only namespaces with these labels, and cluster-scoped objects.
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      properties: &selector
                        matchLabels:
                          description: Labels that must all be there, with these values.
                          type: object
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        matchExpressions:
                          description: Requirements that must all be met.
                          type: array
                          nullable: true
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key: {description: The label., type: string}
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                type: string
                              values:
                                description: For In and NotIn.
                                type: array
                                items: {type: string}
                    objectSelector:
                      description: Only objects that have these labels, before or after the request.
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                      properties: *selector
                    excludeUsers:
                      description: Not the requests of these users. A * stands for any text.
                      type: array
                      items: {type: string}
                    excludeGroups:
                      description: Not the requests of these groups' members. A * stands for any text.
                      type: array
                      items: {type: string}
                required:
                  description: If true, Reeve is not ready and decides nothing while this plugin has no loaded version.
                  type: boolean
                onError: &onError
                  description: What a decision counts as when the plugin's call fails. The default is deny.
                  type: string
                  enum: [deny, ignore]
                digest: &digest
                  description: Load only the module whose own bytes have this digest, written as sha256:HEX.
                  type: string
                config: &config
                  description: The plugin's own settings. Anyone who can read this object can read them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                grant: &grant
                  description: >-
                    What the plugin may do beyond the default. `reeve plugin grant -f MANIFEST` fills in what the
                    module asks for, and `reeve rbac -f MANIFEST` prints the roles that Reeve then needs.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    objects:
                      description: Rights on kinds of objects.
                      type: array
                      items:
                        type: object
                        required: [kinds, verbs]
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          source:
                            description: Where the objects are. The default is kubernetes.
                            type: string
                          kinds:
                            description: As kubectl spells them, such as Secret or Deployment.apps.
                            type: array
                            items: {type: string}
                          verbs:
                            description: Any of read, reveal, apply, adopt, create, patch, delete, mutate and use.
                            type: array
                            items: {type: string}
                          namespaces:
                            description: Only these namespaces. Without this key, the rule holds in all.
                            type: array
                            nullable: true
                            items: {type: string}
                          prefixes:
                            description: Only names with these prefixes. A rule for etcd keys must have it.
                            type: array
                            nullable: true
                            items: {type: string}
                    crds:
                      description: The CustomResourceDefinitions that it may create, by name.
                      type: array
                      items: {type: string}
                    allow:
                      description: The domains in which it may allow requests, and not only deny them.
                      type: array
                      items: {type: string}
                    order:
                      description: The sources in which it may see and order other plugins' writes.
                      type: array
                      items: {type: string}
                    serve:
                      description: The kinds and routes that it may serve in the object API.
                      type: array
                      items: {type: string}
                    domains:
                      description: The domains in which it is asked at all. Without this key, all that it declares.
                      type: array
                      nullable: true
                      items: {type: string}
                limits: &limits
                  description: What one call of the plugin may use.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    memory:
                      description: An instance's memory. The default is 128MiB.
                      x-kubernetes-int-or-string: true
                    decisionTime:
                      description: The processor time of a call that holds up a request. The default is 100ms.
                      type: string
                    reconcileTime:
                      description: The time of any other call. The default is 5s.
                      type: string
                    output:
                      description: The size of what a call returns. The default is 32MiB.
                      x-kubernetes-int-or-string: true
                    actions:
                      description: The number of actions in one answer. The default is 20000.
                      type: integer
                    log:
                      description: The size of one call's log. The default is 64KiB.
                      x-kubernetes-int-or-string: true
                guard: &guard
                  description: How much a new version may delete before the deletion guard holds it.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enabled: {description: The default is true., type: boolean}
                    count: {description: A number of objects. The default is 10., type: integer}
                    percent: {description: A share of what the plugin owns. The default is 50., type: integer}
                candidate:
                  description: >-
                    A version on trial, which runs in shadow beside the plugin. Each key here replaces the whole of
                    that key of the spec.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    module: *module
                    match: *match
                    onError: *onError
                    digest: *digest
                    config: *config
                    grant: *grant
                    limits: *limits
                    guard: *guard
            status:
              description: What Reeve's replicas have made of the spec.
              type: object
              # Flux takes an object that has no observedGeneration to be healthy.
              default: {observedGeneration: 0}
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                  format: int64
                installation:
                  description: The installation of Reeve that wrote this status.
                  type: string
                mode:
                  description: The mode that is in force.
                  type: string
                version: &version
                  description: The version that the serving module gives itself.
                  type: string
                state: &state
                  description: active, shadow, off, loading, waiting, needs-rbac, refused, needs-grant or name-taken.
                  type: string
                serving: &serving
                  description: How many of the replicas serve this generation, such as 1/2.
                  type: string
                missingRights:
                  description: What RBAC does not let Reeve's own account do, and this plugin needs.
                  type: array
                  items: {type: string}
                replicas:
                  description: Each replica that takes requests.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {description: "Its host name, and what sets the process apart.", type: string}
                      state: *state
                      version: *version
                      module: {description: The reference of the serving module., type: string}
                      digest: &servingDigest {description: The digest of the serving module., type: string}
                      configHash: {description: A hash of the config that it runs under., type: string}
                      message: &message {description: Why this generation does not serve., type: string}
                candidate:
                  description: The version on trial.
                  type: object
                  properties:
                    state: *state
                    version: *version
                    digest: *servingDigest
                    serving: *serving
                    message: *message
                conditions:
                  description: >-
                    Ready is true once every replica serves this generation. Until then, Reconciling or Stalled says
                    whether that may come about without an edit.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
