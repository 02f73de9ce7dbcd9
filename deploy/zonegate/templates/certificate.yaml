{{- $mode := include "zonegate.tlsMode" . }}
{{- if eq $mode "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "zonegate.metadata" (list . "tls") | nindent 2 }}
spec:
  secretName: {{ include "zonegate.tlsSecret" . }}
  dnsNames: [{{ include "zonegate.serviceHost" . }}]
  issuerRef:
    {{- toYaml .Values.tls.certManager.issuerRef | nindent 4 }}
{{- else if and (eq $mode "selfSigned") (not .Values.tls.selfSigned.existingSecret) }}
# The webhook fills it in. Making it here spares the webhook the right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "zonegate.metadata" (list . "self-signed") | nindent 2 }}
{{- end }}
