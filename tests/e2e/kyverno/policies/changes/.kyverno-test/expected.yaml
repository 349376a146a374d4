apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: plain, labels: {tier: standard}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota, namespace: shop}
spec: {hard: {pods: "10"}}
---
apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: shop}
data: {token: bm90LWEtcmVhbC10b2tlbg==}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop, annotations: {settings: r7}}
