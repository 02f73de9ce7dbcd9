apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zoneawarepoddisruptionbudgets.rollout-operator.grafana.com
spec:
  group: rollout-operator.grafana.com
  scope: Namespaced
  names:
    kind: ZoneAwarePodDisruptionBudget
    plural: zoneawarepoddisruptionbudgets
    singular: zoneawarepoddisruptionbudget
    shortNames: [zpdb]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Max-Unavailable, type: integer, jsonPath: .spec.maxUnavailable }
        - { name: Percentage, type: integer, jsonPath: .spec.maxUnavailablePercentage }
        - { name: Partition-Pattern, type: string, jsonPath: .spec.podNamePartitionRegex }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Lets many pods of one zone be evicted at once, and never pods of two zones.
          required: [spec]
          properties:
            spec:
              type: object
              required: [selector]
              x-kubernetes-validations:
                - rule: '!(has(self.maxUnavailable) && has(self.maxUnavailablePercentage))'
                  message: set maxUnavailable or maxUnavailablePercentage, not both
                - rule: >-
                    !has(self.maxUnavailablePercentage) || self.maxUnavailablePercentage == 0 ||
                    !has(self.podNamePartitionRegex) || size(self.podNamePartitionRegex) == 0
                  message: maxUnavailablePercentage cannot be used with podNamePartitionRegex
                - rule: >-
                    !has(self.crossZoneEvictionDelay) || size(self.crossZoneEvictionDelay) == 0 ||
                    self.crossZoneEvictionDelay.matches('^[0. a-z]+$') ||
                    (has(self.podNamePartitionRegex) && size(self.podNamePartitionRegex) > 0)
                  message: crossZoneEvictionDelay needs podNamePartitionRegex
              properties:
                selector:
                  type: object
                  description: Chooses the StatefulSets that are the zones, and their pods.
                  required: [matchLabels]
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: { type: string }
                maxUnavailable:
                  type: integer
                  minimum: 0
                  description: >-
                    Pods that may be down in one zone, or in one partition. 0 stops evictions.
                    1 if neither this nor a percentage is set.
                maxUnavailablePercentage:
                  type: integer
                  minimum: 0
                  maximum: 100
                  description: The share of a zone that may be down, rounded down to at least 1 pod.
                podNamePartitionRegex:
                  type: string
                  maxLength: 1024
                  description: An RE2 pattern for the whole pod name. Its group names the partition.
                  x-kubernetes-validations:
                    # Either result will do: only a pattern that does not compile fails.
                    - rule: "''.matches(self) in [true, false]"
                      message: must be an RE2 pattern
                    - rule: "size(self) == 0 || self.contains('(')"
                      message: needs a group, such as ([0-9]+), to name the partition
                podNameRegexGroup:
                  type: integer
                  minimum: 1
                  description: Which group names the partition, where the pattern has several.
                crossZoneEvictionDelay:
                  type: string
                  maxLength: 64
                  description: How long a pod still counts as down for its partition once Ready.
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^ *(0|(([0-9]+[.]?[0-9]*|[.][0-9]+) *(ns|us|µs|ms|s|m|h|d|w|y) *)*) *$')
                      message: must be a duration such as 90s or 20m
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
