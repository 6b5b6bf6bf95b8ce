apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flowshift
spec:
  maxUnavailable: 1
  # While Kafka is down no pod is ready, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: flowshift }
