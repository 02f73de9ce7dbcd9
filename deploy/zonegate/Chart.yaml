apiVersion: v2
name: zonegate
description: Durable, zone-aware downscales, rotations and drains, run as Temporal workflows
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release in which webhooks have matchConditions by default.
kubeVersion: '>=1.28.0-0'
annotations:
  licenses: Apache-2.0
