version: 1
given:
  - api:Website default/home: {spec: {html: <h1>Hello</h1>, replicas: 2}}
cases:
  - name: a Website runs, reports what is ready, and takes its objects with it
    expect:
      objects:
        ConfigMap default/site-home: {data: {index.html: <h1>Hello</h1>}}
        Deployment.apps default/site-home: {spec: {replicas: 2}}
        Service default/site-home: {spec: {selector: {reeve.dev/website: home}}}
        api:Website default/home: {status: {url: "http://site-home.default.svc", ready: 0, error: null}}
    then:
      - given:
          - Deployment.apps default/site-home: {status: {readyReplicas: 2}}
        expect:
          objects:
            api:Website default/home: {status: {ready: 2}}
      - delete: [api:Website default/home]
        expect:
          actions:
            - delete ConfigMap default/site-home
            - delete Service default/site-home
            - delete Deployment.apps default/site-home

  - name: a denial names the field
    admit: {object: {api:Website default/a: {spec: {html: "", replicas: 10}}}}
    expect: allow
    then:
      - admit: {object: {api:Website default/a: {spec: {html: "", replicas: 11}}}}
        expect: {verdict: deny, reason: "spec.replicas: ..."}
      - admit: {object: {api:Website default/a: {spec: null}}}
        expect: {verdict: deny, reason: "spec.html: ..."}
      - admit: {object: {api:Website default/A.b: {spec: {html: ""}}}}
        expect: {verdict: deny, reason: "metadata.name: ..."}
      - admit: {object: {api:Website kube-system/a: {spec: {html: ""}}}}
        expect: {verdict: deny, reason: "metadata.namespace: ..."}

  - name: a Website that was stored wrong says so, and stays up
    then:
      - given:
          - api:Website default/home: {spec: {html: 7}}
        expect:
          actions:
            - patch api:Website default/home: {status: {error: "spec.html: must be text"}}
      - given:
          - api:Website default/home: {spec: {html: "7"}}
        expect:
          objects:
            api:Website default/home: {status: {error: null}}

  - name: stopping scales to nothing
    request: {route: &stop "POST /{namespace}/websites/{name}/stop", user: alice, path: {namespace: default, name: home}}
    expect:
      status: 200
      objects:
        Deployment.apps default/site-home: {spec: {replicas: 0}}
    then:
      - request: {route: *stop, user: alice, path: {namespace: default, name: absent}}
        expect: {status: 404, actions: []}
