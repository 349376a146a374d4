# A case is a name, the `validate` of the rule `r`, and objects with their results. A failure's result is its message.
# The object of a deletion is null.

- - a pattern's failure has the message, the rule and the path
  - {message: "{{ request.object.name }} is too big", pattern: {(big): true, size: "<5"}}
  - - [{big: true, size: 1}, pass]
    - [{big: false}, skip]
    - [{name: a, big: true, size: 5}, "validation error: a is too big. rule r failed at path /size/"]
    - [null, none]
- - a message gets no second full stop
  - {message: No., pattern: {a: 1}}
  - [[{}, "validation error: No. rule r failed at path /a/"]]
- - a message that can't be written is left out, and the rule still fails
  - {message: "{{ request.object.name }}", pattern: {a: 1}}
  - [[{}, "validation error: rule r failed at path /a/"]]
- - anyPattern needs one to match, and lists those that apply
  - {message: m, anyPattern: [{(x): 1, a: 1}, {(z): 1, b: 1}, {(x): 1, c: 1}]}
  - - [{x: 1, c: 1}, pass]
    - [{x: 1}, "validation error: m. rule r[0] failed at path /a/ rule r[2] failed at path /c/"]
    - [{}, skip]
    - [null, none]
- - a variable that names nothing is an error, even after a pattern that matches
  - {anyPattern: [{a: 1}, {a: "{{ request.object.b }}"}]}
  - [[{a: 1, b: 2}, pass], [{a: 1}, error]]

- - deny with no conditions denies everything, even a deletion
  - {deny: {}}
  - [[{}, "validation error: rule r failed"], [null, "validation error: rule r failed"]]
- - deny adds its conditions' messages
  - message: "No {{ request.object.a }}"
    deny: {conditions: {any: [{key: "{{ request.object.a }}", operator: Equals, value: x, message: it is x}]}}
  - [[{a: z}, pass], [{a: x}, No x; it is x], [{}, error]]

- - a loop matches patterns with each element that is a map
  - {foreach: [{list: request.object.l, pattern: {(k): 1, a: 1}}]}
  - - [{l: [{k: 0}, null, {k: 1, a: 1}]}, pass]
    - [{l: [{k: 1, a: 1}, {k: 1}]}, "validation failure: validation error: rule r failed at path /a/"]
    - [{l: {k: 1, a: 1}}, pass]
    - [{l: [{k: 0}]}, none]
    - [{l: []}, none]
    - [{}, none]
- - other elements leave the object as the subject
  - {foreach: [{list: request.object.l, pattern: {"{{ element }}": "?*"}}]}
  - - [{l: [a], a: 1}, pass]
    - [{l: [a, b], a: 1}, "validation failure: validation error: rule r failed at path /b/"]
- - elementScope false does so too
  - {foreach: [{list: request.object.l, elementScope: false, pattern: {a: "{{ element.a }}"}}]}
  - - [{l: [{a: 1}], a: 1}, pass]
    - [{l: [{a: 2}], a: 1}, "validation failure: validation error: rule r failed at path /a/"]
- - elementScope true needs maps
  - {foreach: [{list: request.object.l, elementScope: true, pattern: {a: 1}}]}
  - [[{l: [x], a: 1}, error]]
- - each element has its context and its preconditions
  - message: "{{ size }} at {{ elementIndex }}"
    foreach:
      - list: request.object.l
        context: [{name: size, variable: {jmesPath: length(element)}}]
        preconditions: {all: [{key: "{{ size }}", operator: GreaterThan, value: 1}]}
        deny: {}
  - [[{l: [a]}, none], [{l: [a, null, abc]}, "validation failure: 3 at 2"]]
- - a nested loop sees the elements of each level
  - message: "{{ element0.name }} {{ elementIndex0 }} {{ element1 }} {{ elementIndex1 }}"
    foreach:
      - list: request.object.l
        foreach: [{list: element.m, deny: {conditions: [{key: "{{ element }}", operator: Equals, value: x}]}}]
  - - [{l: [{m: [a]}, {}]}, pass]
    - [{l: [{m: [a]}, {name: b, m: [a, a, x]}]}, "validation failure: validation failure: b 1 x 2"]
- - no element's error is dropped, and none hides a failure
  - message: m
    foreach:
      - {list: request.object.l, deny: {conditions: [{key: "{{ element.a }}", operator: Equals, value: x}]}}
      - {list: request.object.m, deny: {}}
  - - [{l: [{}, {a: z}]}, error]
    - [{l: [{}, {a: x}]}, "validation failure: m"]
    - [{l: [{}], m: [1]}, "validation failure: m"]
- - a list that can't be evaluated is an error
  - {foreach: [{list: keys(request.object.l), deny: {}}]}
  - [[{l: 1}, error]]

- - podSecurity words a failure as Kyverno does
  - {podSecurity: {level: baseline, version: latest}}
  - - [{kind: Pod, spec: {hostNetwork: false, containers: [{name: a}]}}, pass]
    - - kind: Pod
        spec:
          hostNetwork: true
          volumes: [{name: v, hostPath: {path: /etc}}]
          containers:
            - {ports: [{containerPort: 1}], securityContext: {capabilities: {add: [SYS_ADMIN, CHOWN, NET_RAW]}}}
      - "Validation rule 'r' failed. It violates PodSecurity \"baseline:latest\":
        (Forbidden reason: non-default capabilities, field error list:
        [spec.containers[0].securityContext.capabilities.add is forbidden, forbidden values found:
        [NET_RAW SYS_ADMIN]])(Forbidden reason: host namespaces, field error list:
        [spec.hostNetwork is forbidden, forbidden values found: true])(Forbidden reason: hostPath volumes, field error
        list: [spec.volumes[0].hostPath is forbidden, forbidden values found: /etc])"
    - - kind: CronJob
        spec:
          jobTemplate:
            spec: {template: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}}}}
      - "Validation rule 'r' failed. It violates PodSecurity \"baseline:latest\":
        (Forbidden reason: forbidden AppArmor profile, field error list:
        [spec.jobTemplate.spec.template.metadata.annotations[container.apparmor.security.beta.kubernetes.io/a]
        is forbidden, forbidden values found: unconfined])"
    - [{kind: Deployment}, pass]
    - [{kind: Pod, spec: {hostPID: sure}}, error]
    - [{kind: Service}, error]
    - [null, none]
- - privileged forbids nothing
  - {podSecurity: {level: privileged}}
  - [[{kind: Pod, spec: {hostPID: true}}, pass]]
- - a version has only its own checks
  - {podSecurity: {level: baseline, version: v1.33}}
  - [[{kind: Pod, spec: {containers: [{livenessProbe: {tcpSocket: {host: h}}}]}}, pass]]
- - an exclusion covers only its images, its field and its values
  - podSecurity:
      level: baseline
      exclude:
        - controlName: Capabilities
          images: ["corp/*"]
          restrictedField: spec.initContainers[*].securityContext.capabilities.add
          values: [NET_*]
  - - - {kind: Pod, spec: {initContainers: [{image: corp/a, securityContext: &raw {capabilities: {add: [NET_RAW]}}}]}}
      - pass
    - - {kind: Pod, spec: {initContainers: [{image: corp/a, securityContext: *raw}, {image: b, securityContext: *raw}]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"baseline:\": (Forbidden reason: non-default capabilities,
        field error list: [spec.initContainers[1].securityContext.capabilities.add is forbidden, forbidden values
        found: [NET_RAW]])"
    - - {kind: Pod, spec: {containers: [{image: corp/a, securityContext: *raw}]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"baseline:\": (Forbidden reason: non-default capabilities,
        field error list: [spec.containers[0].securityContext.capabilities.add is forbidden, forbidden values
        found: [NET_RAW]])"
    - - {kind: Pod, spec: {initContainers: [{image: corp/a, securityContext: {capabilities: {add: [NET_RAW, BPF]}}}]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"baseline:\": (Forbidden reason: non-default capabilities,
        field error list: [spec.initContainers[0].securityContext.capabilities.add is forbidden, forbidden values
        found: [BPF NET_RAW]])"
- - to exclude one control leaves the others that forbid the same thing
  - {podSecurity: {level: restricted, exclude: [{controlName: HostPath Volumes}]}}
  - - - {kind: Pod, spec: {volumes: [{name: v, hostPath: {path: /}}]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"restricted:\": (Forbidden reason: restricted volume
        types, field error list: [spec.volumes[0].hostPath: Forbidden])"
- - allowPrivilegeEscalation is nil in a securityContext that lacks it
  - {podSecurity: {level: restricted, version: v1.18, exclude: [{controlName: Running as Non-root, images: ["*"]}]}}
  - - - {kind: Pod, spec: {containers: [{securityContext: {}}, {}]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"restricted:v1.18\": (Forbidden reason:
        allowPrivilegeEscalation != false, field error list:
        [spec.containers[0].securityContext.allowPrivilegeEscalation is forbidden, forbidden values found: nil,
        spec.containers[1].securityContext.allowPrivilegeEscalation: Required value])"
- - an exclusion with no images is for the pod's fields, and excuses one container for what the pod lacks
  - {podSecurity: {level: restricted, exclude: [{controlName: Running as Non-root}]}}
  - - - kind: Pod
        spec:
          securityContext: &pod {runAsNonRoot: false, seccompProfile: {type: RuntimeDefault}}
          containers: [&plain {securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
      - pass
    - - {kind: Pod, spec: {securityContext: *pod, containers: [*plain, *plain]}}
      - "Validation rule 'r' failed. It violates PodSecurity \"restricted:\": (Forbidden reason: runAsNonRoot != true,
        field error list: [spec.containers[1].securityContext.runAsNonRoot: Required value])"
