version: 1
given:
  - Deployment.apps shop/web: {spec: {replicas: 15}}
  - Deployment.apps shop/cron: {}
  - Deployment.apps blog/web: {spec: {replicas: 30}}
cases:
  - name: a new Deployment may have what is left, and no more
    admit: {object: {Deployment.apps shop/api: {spec: {replicas: 3}}}}
    expect: {verdict: allow, warnings: []}
    then:
      - admit: {object: {Deployment.apps shop/api: {spec: {replicas: 4}}}}
        expect: {verdict: allow, warnings: [this spends the last of the 20 replicas of shop]}
      - admit: &five {object: {Deployment.apps shop/api: {spec: {replicas: 5}}}}
        expect: {verdict: deny, reason: "the Deployments of shop would have 21 replicas, and its budget is 20"}
      - delete: [Deployment.apps shop/cron]
        admit: *five
        expect: allow

  - name: scaling counts, and a Deployment is not counted twice
    admit:
      <<: &scaling
        resource: deployments.apps
        subresource: scale
        oldObject: {Scale.autoscaling shop/web: {spec: {replicas: 15}}}
      object: {Scale.autoscaling shop/web: {spec: {replicas: 19}}}
    expect: allow
    then:
      - admit: {<<: *scaling, object: {Scale.autoscaling shop/web: {spec: {replicas: 20}}}}
        expect: deny

  - name: a namespace that is over its budget can shrink
    admit:
      oldObject: {Deployment.apps blog/web: {spec: {replicas: 30}}}
      object: {Deployment.apps blog/web: {spec: {replicas: 29}}}
    expect: allow

  - name: a namespace can have a budget of its own
    config: {namespaceBudgets: {blog: 100}}
    admit: {object: {Deployment.apps blog/api: {spec: {replicas: 50}}}}
    expect: allow

  - name: an exception fails the call, and says where it was raised
    admit: {object: {Deployment.apps shop/api: {spec: {replicas: many}}}}
    expect:
      error: "ValueError: invalid literal for int() with base 10: 'many', at plugin.py:..."

  - name: a misspelt setting is refused
    config: {budgets: 1}
    expect: {error: "config.budgets: unknown key; expected one of budget, namespaceBudgets"}

  - name: so is one of the wrong type
    config: {namespaceBudgets: {blog: true}}
    expect: {error: "config.namespaceBudgets.blog: expected a whole number, found a boolean"}

  - name: so is a negative budget
    config: {budget: -1}
    expect: {error: "config.budget: a budget can't be negative"}
