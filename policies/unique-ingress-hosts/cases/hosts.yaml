version: 1
# Two of these already share old.example.
given:
  - Ingress.networking.k8s.io shop/web:
      spec: {rules: [{host: shop.example}, {host: old.example}, {host: "*.shop.example"}, {host: ""}]}
  - &blog
    Ingress.networking.k8s.io blog/web:
      spec: {rules: [{host: blog.example}, {host: old.example}]}
  - Ingress.networking.k8s.io blog/fallback:
      spec: {defaultBackend: {}}
cases:
  - name: a new Ingress may take free hosts, and an empty host claims nothing
    admit:
      object:
        Ingress.networking.k8s.io wiki/web: {spec: {rules: [{host: new.example}, {host: new.example}, {host: ""}]}}
    expect: allow

  - name: each host that is taken is named, with its holder
    admit:
      object:
        Ingress.networking.k8s.io wiki/web:
          spec: {rules: [{host: new.example}, {host: shop.example}, {host: blog.example}]}
    expect:
      verdict: deny
      reason: >-
        the host blog.example is taken by Ingress.networking.k8s.io blog/web;
        the host shop.example is taken by Ingress.networking.k8s.io shop/web

  - name: a wildcard clashes only with the same wildcard
    admit: {object: {Ingress.networking.k8s.io wiki/web: {spec: {rules: [{host: eu.shop.example}]}}}}
    expect: allow
    then:
      - admit: {object: {Ingress.networking.k8s.io wiki/web: {spec: {rules: [{host: "*.shop.example"}]}}}}
        expect: {verdict: deny, reason: the host *.shop.example is taken by Ingress.networking.k8s.io shop/web}

  # An audit asks about each object that exists as if it were being created.
  - name: an Ingress clashes with others, but not with itself
    admit: {object: *blog}
    expect: {verdict: deny, reason: the host old.example is taken by Ingress.networking.k8s.io shop/web}

  - name: an update is refused only for a clash that it adds
    admit:
      oldObject: *blog
      object: {Ingress.networking.k8s.io blog/web: {spec: {rules: [{host: old.example}, {host: new.example}]}}}
    expect: allow
    then:
      - admit:
          oldObject: *blog
          object: {Ingress.networking.k8s.io blog/web: {spec: {rules: [{host: old.example}, {host: shop.example}]}}}
        expect: deny

  - name: a host is free again once its holder drops it or goes
    admit: &both
      object: {Ingress.networking.k8s.io wiki/web: {spec: {rules: [{host: shop.example}, {host: blog.example}]}}}
    expect: deny
    then:
      - given:
          - Ingress.networking.k8s.io shop/web: {spec: {rules: [{host: store.example}]}}
        delete: [Ingress.networking.k8s.io blog/web]
        admit: *both
        expect: allow
