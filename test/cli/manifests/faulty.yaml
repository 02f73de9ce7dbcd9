apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingester-zone-a
  labels:
    rollout-group: ingester
    grafana.com/prepare-downscale: true
    grafana.com/min-time-between-zone-downscale: 12h
  annotations:
    grafana.com/prepare-downscale-http-path: ingester/prepare-shutdown
    grafana.com/prepare-downscale-http-port: metrics
    rollout-max-unavailable: '0'
spec:
  replicas: 3
  updateStrategy: { type: OnDelete }
  template:
    metadata:
      labels: { rollout-group: ingester }
      annotations: { grafana.com/no-downscale: 'true' }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingester-zone-b
  labels: { rollout-group: ingester }
  annotations: { grafana.com/rollout-downscale-leader: ingester-zone-c }
spec:
  replicas: 3
  template:
    metadata:
      labels: { rollout-group: ingester }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingester-zone-c
  labels: { rollout-group: ingester }
  annotations: { grafana.com/rollout-downscale-leader: ingester-zone-b }
spec:
  updateStrategy: { type: OnDelete }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store-gateway-zone-b
  labels: { rollout-group: store-gateway }
  annotations: { grafana.com/rollout-downscale-leader: store-gateway-zone-a }
spec:
  updateStrategy: { type: OnDelete }
---
apiVersion: rollout-operator.grafana.com/v1
kind: ZoneAwarePodDisruptionBudget
metadata: { name: ingester }
spec:
  maxUnavailablePercentage: 100
  selector:
    matchLabels: { rollout-group: ingester }
---
apiVersion: rollout-operator.grafana.com/v1
kind: ZoneAwarePodDisruptionBudget
metadata: { name: store-gateway }
spec:
  podNamePartitionRegex: '[a-z-]+-[0-9]+'
  selector:
    matchLabels: { rollout-group: store-gateway }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: ingester }
spec:
  maxUnavailable: 1
  selector:
    matchExpressions: [{ key: rollout-group, operator: In, values: [ingester] }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: ingester-zone-b }
spec:
  maxReplicas: 9
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: ingester-zone-b }
---
apiVersion: apps/v1beta2
kind: StatefulSet
metadata:
  name: compactor
  labels: { grafana.com/no-downscale: 'true' }
spec:
  template:
    metadata:
      labels: { name: compactor }
