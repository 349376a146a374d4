{apiVersion: example.com/v1, kind: Site, metadata: {name: shop, namespace: shop}, spec: {host: shop.example}}
