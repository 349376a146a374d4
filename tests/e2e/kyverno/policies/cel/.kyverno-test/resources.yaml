apiVersion: apps/v1
kind: StatefulSet
metadata: {name: small}
spec: {replicas: 2}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: large}
spec: {replicas: 9}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: agreed}
spec: {replicas: 9}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
