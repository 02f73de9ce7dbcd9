kubeConfigSecretName: probe
probeInterval: 20s
nodeLeaseFailureFraction: 0.5
dependentResourceInfos:
  - ref: { apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager }
    scaleUp: { level: 0 }
    scaleDown: { level: 1 }
  - ref: { apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager }
    scaleUp: { level: 1, initialDelay: 1m }
    scaleDown: { level: 0 }
  - ref:
      apiVersion: apps/v1
      kind: Deployment
      selector:
        matchLabels: { meltdown: protect }
    optional: true
    scaleUp: { level: 2 }
    scaleDown: { level: 0, timeout: 45s }
