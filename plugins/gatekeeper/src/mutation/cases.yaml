- name: an assignment makes what is missing, in every item
  mutators: [[Assign, {location: "spec.containers[name: *].securityContext.privileged", parameters: {assign: {value: false}}}]]
  pod: {spec: {containers: [{name: a}, {name: b, securityContext: {privileged: true, runAsUser: 1}}]}}
  becomes:
    spec:
      containers:
        - {name: a, securityContext: {privileged: false}}
        - {name: b, securityContext: {privileged: false, runAsUser: 1}}
- name: a star makes no list
  mutators: [[Assign, {location: "spec.initContainers[name: *].tty", parameters: {assign: {value: true}}}]]
- name: a named item is made, or found by a number
  mutators:
    - [Assign, {location: "spec.containers[name: proxy].tty", parameters: {assign: {value: true}}}]
    - [Assign, {location: "spec.ports[port: 80].name", parameters: {assign: {value: http}}}]
  pod: {spec: {containers: [{name: a}], ports: [{port: 80}, {port: "80"}]}}
  becomes: {spec: {containers: [{name: a}, {name: proxy, tty: true}], ports: [{port: 80, name: http}, {port: "80"}]}}
- name: a whole item is replaced or appended
  mutators:
    - [Assign, {location: "spec.volumes[name: a]", parameters: {assign: {value: {name: a, emptyDir: {}}}}}]
    - [Assign, {location: "spec.volumes[name: b]", parameters: {assign: {value: {name: b}}}}]
  pod: {spec: {volumes: [{name: a, hostPath: {path: /}}]}}
  becomes: {spec: {volumes: [{name: a, emptyDir: {}}, {name: b}]}}
- name: path tests hold for each item, and leave nothing half made
  mutators:
    - - Assign
      - location: "spec.containers[name: *].resources.limits.cpu"
        parameters:
          assign: {value: "1"}
          pathTests:
            - {subPath: "spec.containers[name: *].resources.limits", condition: MustExist}
            - {subPath: "spec.containers[name: *].resources.limits.cpu", condition: MustNotExist}
    - - Assign
      - location: "spec.containers[name: proxy].tty"
        parameters: {assign: {value: true}, pathTests: [{subPath: "spec.containers[name: proxy]", condition: MustExist}]}
  pod: {spec: {containers: [{name: a}, {name: b, resources: {limits: {}}}, {name: c, resources: {limits: {cpu: "2"}}}]}}
  becomes:
    spec: {containers: [{name: a}, {name: b, resources: {limits: {cpu: "1"}}}, {name: c, resources: {limits: {cpu: "2"}}}]}
- name: metadata is added and never changed
  mutators:
    - [AssignMetadata, {location: metadata.labels.team, parameters: {assign: {value: none}}}]
    - [AssignMetadata, {location: 'metadata.annotations."a.example/in"', parameters: {assign: {fromMetadata: {field: namespace}}}}]
    - [Assign, {location: spec.hostname, parameters: {assign: {fromMetadata: {field: name}}}}]
  pod: {metadata: {labels: {team: red}}}
  becomes: {metadata: {labels: {team: red}, annotations: {a.example/in: shop}}, spec: {hostname: web}}
- name: sets are merged in order, and pruned
  mutators:
    - [ModifySet, {location: spec.a, parameters: {values: {fromList: [x, z]}}}]
    - [ModifySet, {location: spec.b, parameters: {operation: merge, values: {fromList: [{k: v}]}}}]
    - [ModifySet, {location: spec.c, parameters: {operation: prune, values: {fromList: [x]}}}]
    - [ModifySet, {location: spec.d, parameters: {operation: prune, values: {fromList: [x]}}}]
  pod: {spec: {a: [z, w], c: [x, w, x]}}
  becomes: {spec: {a: [z, w, x], b: [{k: v}], c: [w]}}
- name: each part of an image is replaced alone
  mutators:
    - [AssignImage, {location: "spec.containers[name: *].image", parameters: {assignDomain: "mirror.example:5000"}}]
    - [AssignImage, {location: spec.a, parameters: {assignTag: ":2"}}]
    - [AssignImage, {location: spec.b, parameters: {assignPath: team/app}}]
  pod:
    spec:
      containers: [{image: "team/app:1"}, {image: localhost/app}]
      a: "old.example:443/app:1@sha256:ab"
      b: old.example/x/app@sha256:ab
  becomes:
    spec:
      containers: [{image: "mirror.example:5000/team/app:1"}, {image: "mirror.example:5000/app"}]
      a: "old.example:443/app:2"
      b: old.example/team/app@sha256:ab
- name: a later mutator enables an earlier one, and the last to assign a field wins
  mutators:
    - [Assign, {match: {labelSelector: {matchLabels: {a: b}}}, location: spec.tty, parameters: {assign: {value: true}}}]
    - [AssignMetadata, {location: metadata.labels.a, parameters: {assign: {value: b}}}]
    - [Assign, {location: spec.priority, parameters: {assign: {value: 1}}}]
    - [Assign, {location: spec.priority, parameters: {assign: {value: 2}}}]
  becomes: {metadata: {labels: {a: b}}, spec: {tty: true, priority: 2}}
- name: another version, operation or namespace is left alone
  mutators:
    - [Assign, {applyTo: [{groups: [""], versions: [v2], kinds: [Pod]}], location: a, parameters: {assign: {value: 1}}}]
    - - Assign
      - {applyTo: [{groups: [""], versions: [v1], kinds: [Pod], operations: [UPDATE]}], location: b, parameters: {assign: {value: 1}}}
    - [Assign, {match: {excludedNamespaces: [shop]}, location: c, parameters: {assign: {value: 1}}}]
    - - Assign
      - applyTo: [{groups: [""], versions: [v1], kinds: [Pod], operations: [UPDATE]}, {groups: [""], versions: [v1], kinds: [Service]}]
        location: d
        parameters: {assign: {value: 1}}
- name: a namespace whose labels are not known is matched, unless its name rules it out
  mutators:
    - [Assign, {match: {namespaceSelector: {matchLabels: {env: prod}}}, location: a, parameters: {assign: {value: 1}}}]
    - - Assign
      - {match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}}, location: b, parameters: {assign: {value: 1}}}
  becomes: {a: 1}
- name: a mutator that fails halfway changes nothing, and the others go on
  mutators:
    - [Assign, {location: "spec.items[k: *].a.b", parameters: {assign: {value: 1}}}]
    - [Assign, {location: spec.tty, parameters: {assign: {value: true}}}]
    - [Assign, {location: spec.image, parameters: {assign: {externalData: {provider: p}}}}]
  pod: {spec: {items: [{}, {a: text}]}}
  becomes: {spec: {items: [{}, {a: text}], tty: true}}
  faults:
    - 'm0: spec.location: what should hold the field "b" is not a map'
    - "m2: spec.parameters.assign.externalData: is not supported"
- name: mutators that disagree on a field's type are both left out
  mutators:
    - [Assign, {location: "spec.a[name: x].b", parameters: {assign: {value: 1}}}]
    - [Assign, {location: "spec.a[id: x].b", parameters: {assign: {value: 1}}}]
    - [Assign, {location: spec.c.d, parameters: {assign: {value: 1}}}]
    - [ModifySet, {location: spec.c, parameters: {values: {fromList: [x]}}}]
    - [Assign, {location: spec.a, parameters: {assign: {value: []}}}]
  becomes: {spec: {a: []}}
  faults:
    - "m0: spec.location: takes a field to be of another type than Assign m1 does"
    - "m1: spec.location: takes a field to be of another type than Assign m0 does"
    - "m2: spec.location: takes a field to be of another type than ModifySet m3 does"
    - "m3: spec.location: takes a field to be of another type than Assign m2 does"
- name: malformed mutators name their field
  mutators:
    - [Assign, {location: metadata.name, parameters: {assign: {value: a}}}]
    - [Assign, {location: "spec.a[name: x].name", parameters: {assign: {value: a}}}]
    - [Assign, {location: "spec.a[name: *]", parameters: {assign: {value: {}}}}]
    - [Assign, {location: "spec.a[name: x]", parameters: {assign: {value: {name: z}}}}]
    - [Assign, {location: spec.a, parameters: {assign: {}}}]
    - [Assign, {location: spec.a, parameters: {assign: {value: 1}, pathTests: [{subPath: spec.b, condition: MustExist}]}}]
    - - Assign
      - location: spec.a
        parameters:
          assign: {value: 1}
          pathTests: [{subPath: spec.a, condition: MustExist}, {subPath: spec, condition: MustNotExist}]
    - [Assign, {applyTo: [], location: spec.a, parameters: {assign: {value: 1}}}]
    - [AssignMetadata, {location: metadata.labels.a, parameters: {assign: {value: 1}}}]
    - [AssignMetadata, {location: spec.a, parameters: {assign: {value: a}}}]
    - [AssignImage, {location: spec.a, parameters: {assignPath: mirror.example/app}}]
    - [AssignImage, {location: spec.a, parameters: {assignTag: latest}}]
    - [ModifySet, {location: "spec.a[k: x]", parameters: {values: {fromList: []}}}]
  faults:
    - "m0: spec.location: is in metadata, which only an AssignMetadata may change"
    - "m1: spec.location: ends in the key of its list, which may not change"
    - "m2: spec.location: may not end in a *"
    - 'm3: spec.parameters.assign.value: must be a map whose name is "x"'
    - "m4: spec.parameters.assign: must have one of value, fromMetadata and externalData"
    - "m5: spec.parameters.pathTests[0].subPath: must be the start of the location"
    - "m6: spec.parameters.pathTests: require something inside a field that must not exist"
    - "m7: spec.applyTo: is required"
    - "m8: spec.parameters.assign.value: must be a string"
    - "m9: spec.location: must be metadata.labels.KEY or metadata.annotations.KEY"
    - "m10: spec.parameters.assignPath: starts with a domain, which belongs in assignDomain"
    - "m11: spec.parameters.assignTag: must be like :1.0 or @sha256:HEX"
    - "m12: spec.location: may end in a list's item only to assign it a value"
