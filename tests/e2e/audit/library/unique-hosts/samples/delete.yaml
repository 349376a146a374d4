apiVersion: admission.k8s.io/v1
kind: AdmissionReview
request:
  operation: DELETE
  userInfo: {username: bob}
  oldObject: {apiVersion: example.com/v1, kind: Site, metadata: {name: shop, namespace: shop}, spec: {host: shop.example}}
