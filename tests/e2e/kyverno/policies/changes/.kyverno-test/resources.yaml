apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: plain}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: fast, labels: {tier: fast}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {revision: r7}
