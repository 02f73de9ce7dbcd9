{{- with include "zonegate.watchdogFiles" . | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "zonegate.metadata" (list $ "watchdog") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
