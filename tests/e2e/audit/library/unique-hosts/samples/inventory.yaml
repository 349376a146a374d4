{apiVersion: example.com/v1, kind: Site, metadata: {name: sample, namespace: bank}, spec: {host: shop.example}}
