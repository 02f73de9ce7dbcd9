apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicatemplates.rollout-operator.grafana.com
spec:
  group: rollout-operator.grafana.com
  scope: Namespaced
  names:
    kind: ReplicaTemplate
    plural: replicatemplates
    singular: replicatemplate
    categories: [all]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .spec.labelSelector
      additionalPrinterColumns:
        - { name: StatusReplicas, type: integer, jsonPath: .status.replicas }
        - { name: SpecReplicas, type: integer, jsonPath: .spec.replicas }
      schema:
        openAPIV3Schema:
          type: object
          description: A replica count that an autoscaler can set and that StatefulSets can mirror.
          properties:
            spec:
              type: object
              default: {}
              properties:
                replicas:
                  type: integer
                  minimum: 0
                  default: 1
                  description: The count that mirroring StatefulSets go to.
                labelSelector:
                  type: string
                  description: Selects the pods whose metrics a HorizontalPodAutoscaler reads.
            status:
              type: object
              properties:
                replicas:
                  type: integer
                  description: The count that the mirroring StatefulSet has now.
