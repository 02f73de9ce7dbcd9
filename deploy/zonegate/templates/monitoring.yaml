{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "zonegate.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "zonegate.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http-metrics
      # A series' namespace is its group's, not that of the pod which reports it.
      honorLabels: true
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "zonegate.metadata" (list $ "alerts") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "zonegate.metadata" (list $ "dashboard") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  zonegate.json: {{ $.Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
{{- end }}
