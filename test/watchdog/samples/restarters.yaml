namespace: control-plane
services:
  etcd:
    dependantPods:
      - name: api
        selector:
          matchLabels: { role: apiserver, version: 1.10 }
---
watchDuration: 90s
servicesAndDependantSelectors:
  kube-apiserver:
    podSelectors:
      - matchExpressions:
          - { key: role, operator: NotIn, values: [etcd, apiserver] }
          - { key: tier, operator: Exists }
