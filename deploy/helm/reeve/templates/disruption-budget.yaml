apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "reeve.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "reeve.selector" . | nindent 6 }}
