probes:
  - name: kube-apiserver
    probe:
      internal:
        kubeconfigSecretName: probe-internal
      external:
        kubeconfigSecretName: probe-external
      periodSeconds: 30
    dependantScales:
      - scaleRef: { apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager }
        replicas: null
        scaleUpDelaySeconds: 120
      - scaleRef: { apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager }
        replicas: 2
        scaleUpDelaySeconds: 60
        scaleRefDependsOn:
          - { apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager }
      - scaleRef: { apiVersion: extensions/v1beta1, kind: Deployment, name: cluster-autoscaler }
        replicas: null
        scaleRefDependsOn:
          - { apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager }
