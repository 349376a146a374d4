version: 1
cases:
  - name: rules follow the stored policies, and each has a result of its own
    admit: &labelled {object: {Pod shop/web: {metadata: {labels: {debug: "1", old: "1"}}}}, extra: {dryRun: true}}
    expect: no-opinion
    then:
      - given:
          - Rule.example.com no-old: {spec: {resource: pods, label: old, action: warn}}
          - Rule.example.com no-test: {spec: {resource: pods, label: test}}
        admit: *labelled
        expect:
          verdict: allow
          warnings: [a dry run, "no-old: old is forbidden"]
          results: [fail no-old/label (warn), pass no-test/label]
      - given:
          - Rule.example.com no-debug: {spec: {resource: pods, label: debug}}
        admit: *labelled
        expect: {verdict: deny, reason: "no-debug: debug is forbidden"}

  - name: a result asks for an object to be created
    given:
      - Rule.example.com noted: {spec: {resource: pods, label: test, note: Seen}}
    admit: *labelled
    expect:
      verdict: allow
      results: [{pass noted/label creates Event shop/noted: {reason: Seen}}]

  - name: a broken edit leaves the last good version in force, and problems are named
    given:
      - Rule.example.com no-debug: {spec: {resource: pods, label: debug}}
    then:
      - given:
          - Rule.example.com no-debug: {spec: {label: null}}
          - Rule.example.com nowhere: {spec: {label: debug, action: audit}}
        admit: *labelled
        expect:
          verdict: deny
          reason: "no-debug: debug is forbidden"
          problems:
            - "Rule.example.com no-debug: it names no label..."
            - "Rule.example.com nowhere: it names no resource"

  - name: a policy that throws, can't read or loops fails alone
    given:
      - Rule.example.com a: {spec: {resource: pods, label: debug, action: warn, fault: throw}}
      - Rule.example.com b: {spec: {resource: pods, label: debug, action: warn, fault: read}}
      - Rule.example.com c: {spec: {resource: pods, label: debug, action: warn, fault: loop}}
      - Rule.example.com d: {spec: {resource: pods, label: debug, action: warn}}
    admit: {object: {Pod shop/web: {metadata: {labels: {debug: "1"}}}}}
    expect:
      verdict: allow
      results:
        - error a/label (warn): it ran into an error, which Reeve's log shows
        - error b/label (warn): ...Node...
        - fail d/label (warn): debug is forbidden
        - error c/label (warn)

  - name: the changed object becomes a patch, and a copy of a kind follows its changes
    config: {memory: 0.5Gi}
    given: [Service shop/a: {}, Service shop/b: {}]
    admit: &deployment
      object:
        Deployment.apps shop/web: {spec: {template: {spec: {containers: [{name: a, resources: {}}, {name: b}]}}}}
    expect:
      verdict: allow
      patch: [{op: add, path: /spec/template/spec/containers/1/resources, value: {requests: {memory: 1Gi}}}]
      warnings: ["services: a b"]
    then:
      - given: [Service shop/c: {}]
        delete: [Service shop/a]
        admit: *deployment
        expect: {warnings: ["services: b c"]}

  - name: a setting that is a quantity is checked
    config: {memory: lots}
    expect: {error: "config.memory: a quantity is a number with an optional suffix, such as 250m or 5Gi"}

  - name: a decision looks up what was observed, and lists metadata by a selector
    config: {teams: {matchLabels: {team: retail}}}
    given:
      - Backup.example.com shop/a: {spec: {owner: zoë}}
      - Backup.example.com shop/b: {spec: {owner: ann}}
      - Backup.example.com shop/c: {spec: {owner: zoë}}
      - Namespace shop: {metadata: {labels: {team: retail}}}
      - Namespace blog: {metadata: {labels: {team: press}}}
    authorize: {user: zoë, verb: get, resource: pods}
    expect: {verdict: deny, reason: owns (a c) of (shop)}
    then:
      - authorize: {user: bob, verb: get, resource: pods}
        expect: {verdict: deny, reason: owns () of (shop)}

  - name: a finalizer, a job that is made once, and a status with its Event
    given:
      - Backup.example.com shop/a: {spec: {owner: ann}}
    expect:
      actions:
        - create Event shop/a....
        - create Job.batch shop/a
        - patch Backup.example.com shop/a
        - patch Backup.example.com shop/a
        - patch Backup.example.com shop/a
      objects:
        Backup.example.com shop/a:
          metadata: {finalizers: [example.com/backup]}
          status:
            job: {attempts: 1, at: 1767225600000}
            conditions: [{type: Ready, status: "False", reason: Running, lastTransitionTime: "2026-01-01T00:00:00Z"}]
    then:
      - delete: [Job.batch shop/a]
        expect: {actions: []}

  - name: a route replies and writes
    request: &stop
      route: POST /{namespace}/sites/{name}/stop
      user: ann
      path: {namespace: shop, name: home}
      query: {when: now}
      body: {why: costs}
    expect: {status: 404, body: {detail: there is no site home}}
    then:
      - given: [api:Site shop/home: {}]
        request: *stop
        expect:
          status: 200
          body: &stopped {by: ann, why: costs, when: now}
          objects:
            api:Site shop/home: {spec: {stopped: *stopped}}

  - name: edges start within the set or outside it
    order:
      deleting: true
      objects:
        - Backup.example.com shop/a: {spec: {owner: ann}}
        - Backup.example.com shop/b: {spec: {owner: bob}}
        - ServiceAccount shop/ann: {}
    expect:
      edges:
        - ServiceAccount shop/ann > Backup.example.com shop/a (ready) (hard): owner of a
        - ServiceAccount shop/bob > Backup.example.com shop/b (ready) (hard): owner of b

  - name: health is judged, or left to others
    health: {object: {Backup.example.com shop/a: {}}, waited: 3s, statusSubresource: true}
    expect: {verdict: progressing, reason: no status yet, revisitAfter: 6s}
    then:
      - health: {object: {Backup.example.com shop/a: {status: {state: failed}}}}
        expect: failed
      - health: {object: {Pod shop/a: {}}}
        expect: no-opinion
      - health: {object: {Backup.example.com shop/a: {status: {state: fine}}}}
        expect: {error: "TypeError: an assessment's state must be one of ready, progressing, failed..."}
