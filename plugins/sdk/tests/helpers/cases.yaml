# What the helpers of every SDK must answer. Each row is [input, answer].

anchors:
  - &bad-format {error: "a quantity is a number with an optional suffix, such as 250m or 5Gi"}
  - &bad-suffix {error: "a quantity's suffix is one of n, u, m, k, M, G, T, P, E, Ki to Ei, or an exponent"}
  - &out-of-range {error: "a quantity's length and its exponent are at most 1024"}
  - &bad-registry {error: "an image's registry is a host, with an optional port"}
  - &bad-repository {error: "an image's repository is a path of up to 255 lower-case letters, digits and separators"}
  - &bad-tag {error: "an image's tag is up to 128 letters, digits, underscores, dots and hyphens"}
  - &bad-digest {error: "an image's digest is sha256, sha384 or sha512, a colon, and the hash in lower case"}
  - &pod {spec: {ephemeralContainers: [{name: e}], containers: [{name: a}, {name: b}], initContainers: [{name: i}]}}
  - &all-containers [true, [i0, a1, b2, e3]]
  - &was-ready {type: Ready, status: "True", reason: Up, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}
  - &was-down {type: Ready, status: "False", reason: Down, message: why, lastTransitionTime: "2025-01-01T00:00:00Z"}
  - &theirs {type: Theirs, status: Unknown}
  - &event
    involvedObject: {apiVersion: example.com/v1, kind: Widget, namespace: "", name: a, uid: "1"}
    source: {component: reeve}
    firstTimestamp: "2026-01-01T00:00:00Z"
    lastTimestamp: "2026-01-01T00:00:00Z"
    count: 1
  - &spent {attempts: 1, at: 5, refusal: null}
  - &second-attempt [[{attempts: 2, at: 1767225600250, refusal: null}, []], [{}, [0]]]

# The canonical form.
quantity:
  - ["250m", "250m"]
  - ["0.5", "500m"]
  - [0.5, "500m"]
  - [2000, "2k"]
  - [" 1Gi ", "1Gi"]
  - ["1.5Gi", "1536Mi"]
  - ["1024Mi", "1Gi"]
  - ["-2048Ki", "-2Mi"]
  - ["0.5Ki", "512"]
  - ["1.1Ki", "1126400m"]
  - ["1000Ki", "1000Ki"]
  - ["1.G", "1G"]
  - [".5M", "500k"]
  - ["+01500m", "1500m"]
  - ["12e6", "12e6"]
  - ["1E4", "10e3"]
  - ["5e-1", "500e-3"]
  - ["1000e-3", "1"]
  - ["1E", "1E"]
  - ["1000E", "1e21"]
  - ["0.1n", "1n"]
  - ["-0.0000000011", "-2n"]
  - ["9007199254740993", "9007199254740993"]
  - ["8Ei", "9223372036854775807"]
  - ["-0Gi", "0"]
  - ["Mi", "0"]
  - ["Ei", *bad-format]
  - ["", *bad-format]
  - ["5GB", *bad-format]
  - ["5 Gi", *bad-format]
  - ["1.2.3", *bad-format]
  - ["1Gi\n", *bad-format]
  - ["1_000", *bad-format]
  - [true, *bad-format]
  - [null, *bad-format]
  - ["1K", *bad-suffix]
  - ["1mi", *bad-suffix]
  - ["1e", *bad-suffix]
  - ["1e999999999999999999999", *out-of-range]
  - ["1e-1025", *out-of-range]

# [quantity, the nearest float] to [rounded to units, to thousandths, whether the float is right].
rounding:
  - [["1Gi", 1073741824], [1073741824, 1073741824000, true]]
  - [["100m", 0.1], [1, 100, true]]
  - [["-1500001u", -1.500001], [-2, -1501, true]]
  - [["0", 0], [0, 0, true]]

# [a, b] to [a + b, a - b, a * 3, the sign of a - b].
arithmetic:
  - [["0.1", "0.2"], ["300m", "-100m", "300m", -1]]
  - [["1Gi", "1024Mi"], ["2Gi", "0", "3Gi", 0]]
  - [["1Gi", "1G"], ["2073741824", "73741824", "3Gi", 1]]
  - [["0", "1Ki"], ["1Ki", "-1Ki", "0", -1]]
  - [["9007199254740993", "9007199254740992"], ["18014398509481985", "1", "27021597764222979", 1]]
  - [["7Ei", "7Ei"], ["14Ei", "0", "21Ei", 0]]

# To [in full, registry, repository, tag, whether it is latest].
image:
  - [nginx, [docker.io/library/nginx, docker.io, library/nginx, null, true]]
  - ["nginx:5000", ["docker.io/library/nginx:5000", docker.io, library/nginx, "5000", false]]
  - ["team/app:latest", ["docker.io/team/app:latest", docker.io, team/app, latest, true]]
  - [index.docker.io/nginx, [docker.io/library/nginx, docker.io, library/nginx, null, true]]
  - [registry.example, [docker.io/library/registry.example, docker.io, library/registry.example, null, true]]
  - [localhost/app, [localhost/app, localhost, app, null, true]]
  - [Team/app, [Team/app, Team, app, null, true]]
  - ["registry.example:5000/a/b__c", ["registry.example:5000/a/b__c", "registry.example:5000", a/b__c, null, true]]
  - ["[::1]:5000/app:V1", ["[::1]:5000/app:V1", "[::1]:5000", app, V1, false]]
  - - &pinned "registry.example/app:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
    - [*pinned, registry.example, app, latest, false]
  - ["https://registry.example/app", *bad-registry]
  - ["registry..example/app", *bad-registry]
  - ["", *bad-repository]
  - [Nginx, *bad-repository]
  - ["nginx\n", *bad-repository]
  - [registry.example/trusted/../other, *bad-repository]
  - ["0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", *bad-repository]
  - ["nginx:", *bad-tag]
  - ["nginx:-1", *bad-tag]
  - ["nginx@sha256:0123", *bad-digest]
  - ["registry.example@other.example/app", *bad-digest]

# [image, place].
under:
  - [[nginx, docker.io/library], true]
  - [["registry.example/team/app:1", registry.example/], true]
  - [["registry.example/team/app:1", registry.example/team/app], true]
  - [[REGISTRY.example/app, registry.example], true]
  - [[registry.example/teamwork/app, registry.example/team], false]
  - [[registry.example.org/app, registry.example], false]
  - [["registry.example:5000/app", registry.example], false]
  - [[other.example/registry.example/app, registry.example], false]
  - [[nginx, ""], false]

# [selector, labels].
selector:
  - [["", null], true]
  - [[null, {a: b}], true]
  - [["env=prod,tier in (web, db),!legacy", {env: prod, tier: db}], true]
  - [["env=prod,tier in (web, db),!legacy", {env: prod, tier: db, legacy: ""}], false]
  - [["env!=prod,tier notin (db)", null], true]
  - [["env=", {}], false]
  - [[constructor, {}], false]
  - - ["env=prod,", {}]
    - error: "`` is not a label selector term; write key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"
  - [[{matchLabels: {example.com/a: ""}}, {example.com/a: ""}], true]
  - [[{matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}, {a: b}], false]
  - [[{matchExpressions: [{key: a, operator: In, values: [b, c]}, {key: d, operator: DoesNotExist}]}, {a: c}], true]
  - [[{matchExpressions: [{key: a, operator: NotIn, values: [b]}]}, {a: b}], false]
  - [[{app: web}, {}], {error: "app: is not one of the fields matchLabels, matchExpressions"}]
  - [[[a], {}], {error: must be a map}]
  - [[{matchLabels: {a: 1}}, {}], {error: "matchLabels.a: must be a string"}]
  - [[{matchLabels: {a: "b*"}}, {}], {error: "matchLabels.a: has \"b*\", which can't be a label's value"}]
  - [[{matchLabels: {a/b/c: d}}, {}], {error: "matchLabels.a/b/c: has \"a/b/c\", which can't be a label"}]
  - [[{matchExpressions: {key: a}}, {}], {error: "matchExpressions: must be a list"}]
  - [[{matchExpressions: [{operator: Exists}]}, {}], {error: "matchExpressions[0]: has \"\", which can't be a label"}]
  - [[{matchExpressions: [{key: a, operator: NotIn}]}, {}], {error: "matchExpressions[0].values: must not be empty"}]
  - - [{matchExpressions: [{key: a, operator: Exists, values: [b]}]}, {}]
    - error: "matchExpressions[0].values: must be empty"
  - - [{matchExpressions: [{key: a, operator: In, values: b}]}, {}]
    - error: "matchExpressions[0].values: must be a list of strings"
  - - [{matchExpressions: [{key: a, operator: in, values: [b]}]}, {}]
    - error: "matchExpressions[0].operator: must be In, NotIn, Exists or DoesNotExist"

# To [whether it has a pod spec, its containers' names]. Each container is first changed to hold its position.
workload:
  - [{kind: Pod, <<: *pod}, *all-containers]
  - [{kind: PodTemplate, template: *pod}, *all-containers]
  - [{kind: Deployment, spec: {template: *pod}}, *all-containers]
  - [{kind: CronJob, spec: {jobTemplate: {spec: {template: *pod}}}}, *all-containers]
  - [{kind: Rollout, spec: {template: *pod}}, *all-containers]
  - [{kind: Pod, spec: {containers: [{name: real}], template: *pod}}, [true, [real0]]]
  - [{kind: Job, spec: {template: {spec: {initContainers: null}}}}, [true, []]]
  - [{kind: Deployment, spec: null}, [false, []]]
  - [{kind: VirtualMachine, spec: {template: {spec: {domain: {}}}}}, [false, []]]
  - [{kind: Prometheus, <<: *pod}, [false, []]]
  - [null, [false, []]]

# The rules for [group, kind], or for all workloads.
admits:
  - [["", Pod], [["", [pods]], ["", [pods/ephemeralcontainers]], ["", [pods/resize]]]]
  - [[networking.k8s.io, NetworkPolicy], [[networking.k8s.io, [networkpolicies]]]]
  - [[policy, "*"], [[policy, ["*"]], ["", [pods/eviction]]]]
  - [[sea.example, Octopus], [[sea.example, ["*"]]]]
  - - null
    - - ["", [pods, pods/ephemeralcontainers, podtemplates, replicationcontrollers]]
      - [apps, [daemonsets, deployments, replicasets, statefulsets]]
      - [batch, [cronjobs, jobs]]

# [before, after].
diff:
  - [[{a: [1, {b: null}]}, {a: [1, {b: null}]}], []]
  - [[{a: {}}, {a: {b/c~d: 1}}], [{op: add, path: /a/b~1c~0d, value: 1}]]
  - [[{a: null, b: 1}, {a: {c: 1}}], [{op: remove, path: /b}, {op: replace, path: /a, value: {c: 1}}]]
  - [[{a: [1]}, {a: [true]}], [{op: replace, path: /a/0, value: true}]]
  - [[{a: []}, {a: {}}], [{op: replace, path: /a, value: {}}]]
  - [[[a, b], [first, a, b]], [{op: add, path: /0, value: first}]]
  - [[[a, b], [a, b, last]], [{op: add, path: /2, value: last}]]
  - [[[a, b, c, d], [a, d]], [{op: remove, path: /2}, {op: remove, path: /1}]]

# Metadata to [the patch that adds "ours", the one that releases "ours" and "old"].
finalizer:
  - [{}, [{metadata: {finalizers: [ours]}}, null]]
  - [{finalizers: [theirs]}, [{metadata: {finalizers: [theirs, ours]}}, null]]
  - [{finalizers: [old, theirs, ours]}, [null, {metadata: {finalizers: [theirs]}}]]
  - [{finalizers: [theirs], deletionTimestamp: "2026-01-01T00:00:00Z"}, [null, null]]

# To each action's [kind, namespace, body, after]. A long message is shown as its number of bytes.
status:
  - - {namespace: shop, steps: [[set, ready, 2], [set, gone, null]]}
    - [[Widget.example.com, shop, {status: {ready: 2, gone: null}}, []]]
  - - {status: {conditions: [*was-ready, *theirs]}, steps: [[report, Ready, true, StillUp, ""]]}
    - [[Widget.example.com, "", {status: {conditions: [{<<: *was-ready, reason: StillUp}, *theirs]}}, []]]
  - - {status: {conditions: [*was-ready]}, steps: [[report, Ready, false, Down, why]]}
    - - [Widget.example.com, "", {status: {conditions: [{<<: *was-down, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}, []]
      - [Event, default, {<<: *event, type: Warning, reason: Down, message: why}, [0]]
  - - {status: {conditions: [*was-down]}, steps: [[report, Ready, false, Down, why]]}
    - [[Widget.example.com, "", {status: {conditions: [*was-down]}}, []]]
  - - {status: {conditions: [*theirs]}, steps: [[condition, Ready, true, Up, ""], [remove, Theirs]]}
    - [[Widget.example.com, "", {status: {conditions: [{<<: *was-ready, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}, []]]
  - - {status: {conditions: [odd, *was-ready, *theirs]}, steps: [[report, Ready, true, StillUp, ""], [remove, Theirs]]}
    - [[Widget.example.com, "", {status: {conditions: [odd, {<<: *was-ready, reason: StillUp}]}}, []]]
  - - {steps: [[announce, Paid, "€", 400]]}
    - - [Widget.example.com, "", {status: {}}, []]
      - [Event, default, {<<: *event, type: Normal, reason: Paid, message: 1023}, [0]]

# "last" is how the record's write and the create ended. To [whether it is given back, why, each action's [body, after]].
once:
  - [{}, [false, null, [[{attempts: 1, at: 1767225600250, refusal: null}, []], [{}, [0]]]]]
  - [{stored: *spent}, [false, null, []]]
  - [{stored: *spent, last: [done, refused]}, [true, why, *second-attempt]]
  - [{stored: *spent, last: [done, missing]}, [true, why, *second-attempt]]
  - [{stored: *spent, last: [done, skipped]}, [true, why, *second-attempt]]
  - [{stored: *spent, last: [done, unavailable]}, [false, null, []]]
  - [{stored: *spent, last: [done, exists]}, [false, null, []]]
  - [{stored: *spent, last: [stale, skipped]}, [false, null, []]]
  - [{stored: {attempts: 1, at: 5, refusal: ""}}, [false, "", *second-attempt]]
