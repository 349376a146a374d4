version: 1
given:
  - Namespace team-a: {}
  - Namespace team-b: {metadata: {labels: {env: prod}}}
  - Namespace team-sandbox: {}
  - Namespace other: {metadata: {labels: {env: prod}}}
  - ClusterSecret.clustersecret.io db: {matchNamespace: [team-], avoidNamespaces: [".*-sandbox$"], data: {password: b2xk}}
cases:
  - name: each namespace that matches, and is not avoided, gets a copy
    expect:
      objects:
        Secret team-a/db: {type: Opaque, data: {password: b2xk}}
        Secret team-b/db: {type: Opaque, data: {password: b2xk}}
        Secret team-sandbox/db: null
        Secret other/db: null
        ClusterSecret.clustersecret.io db: {status: {synced: 2, conditions: [{type: Ready, reason: Synced}]}}

  - name: a new namespace costs one copy and one status
    then:
      - given: [Namespace team-c: {}]
        expect:
          actions:
            - apply Secret team-c/db
            - patch ClusterSecret.clustersecret.io db

  - name: a copy that is edited or deleted is repaired
    then:
      - given: [Secret team-a/db: {data: {password: bmV3, extra: bmV3}}]
        delete: [Secret team-b/db]
        expect:
          objects:
            Secret team-a/db: {data: {password: b2xk, extra: null}}
            Secret team-b/db: {data: {password: b2xk}}

  - name: a selector narrows the patterns, and follows relabelling
    given:
      - ClusterSecret.clustersecret.io db: {metadata: {annotations: {reeve.dev/namespace-selector: "env in (prod, staging)"}}}
    expect:
      objects: {Secret team-a/db: null, Secret team-b/db: ..., Secret other/db: null}
    then:
      - given: [Namespace team-a: {metadata: {labels: {env: staging}}}]
        expect:
          objects: {Secret team-a/db: ..., Secret team-b/db: ...}
      - given: [Namespace team-b: {metadata: {labels: {env: null}}}]
        expect:
          objects: {Secret team-a/db: ..., Secret team-b/db: null}

  - name: an edit that narrows and rotates never gives the new value to a dropped namespace
    then:
      - given: [ClusterSecret.clustersecret.io db: {matchNamespace: [team-b], data: {password: bmV3}}]
        expect:
          actions:
            - delete Secret team-a/db
            - apply Secret team-b/db
            - patch ClusterSecret.clustersecret.io db
          objects:
            Secret team-b/db: {data: {password: bmV3}}

  - name: a rotation waits while the narrowing beside it is invalid
    then:
      - given: [ClusterSecret.clustersecret.io db: {avoidNamespaces: ["*-a"], data: {password: bmV3}}]
        expect:
          objects:
            Secret team-a/db: {data: {password: b2xk}}
            Secret team-b/db: {data: {password: b2xk}}
            ClusterSecret.clustersecret.io db: {status: {conditions: [{reason: Invalid, message: "avoidNamespaces[0]: ..."}]}}
      - given: [ClusterSecret.clustersecret.io db: {avoidNamespaces: [".*-a"]}]
        expect:
          objects:
            Secret team-a/db: null
            Secret team-b/db: {data: {password: bmV3}}

  - name: someone else's Secret is left alone, and outlives the ClusterSecret
    given: [Secret team-a/db: {data: {theirs: bmV3}}]
    expect:
      objects:
        Secret team-a/db: {data: {theirs: bmV3, password: null}}
        ClusterSecret.clustersecret.io db: {status: {failures: [{namespace: team-a, reason: Conflict}]}}
    then:
      - delete: [ClusterSecret.clustersecret.io db]
        expect:
          actions: [delete Secret team-b/db]

  - name: the data can follow a Secret, and stays when that goes
    given:
      - Secret other/source: {data: {password: b2xk}}
      - ClusterSecret.clustersecret.io db:
          data: {password: null, valueFrom: {secretKeyRef: {namespace: other, name: source}}}
    then:
      - given: [Secret other/source: {data: {password: bmV3}}]
        expect:
          objects:
            Secret team-a/db: {data: {password: bmV3}}
      - delete: [Secret other/source]
        expect:
          objects:
            Secret team-a/db: {data: {password: bmV3}}
            ClusterSecret.clustersecret.io db: {status: {conditions: [{reason: SourceMissing}]}}

  - name: or an etcd key
    given:
      - etcd:Key /secrets/db/token: {value: new}
      - ClusterSecret.clustersecret.io db: {metadata: {annotations: {reeve.dev/etcd-key: /secrets/db/token}}, data: null}
    expect:
      objects:
        Secret team-a/db: {data: {token: bmV3}}
