{{- if not .Values.config.clouds }}
{{- fail "config.clouds is empty; see docs/configuration.md" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.metadata" (list . "") }}
data:
  outrigger.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
---
# The autoscaler's --cloud-config.
apiVersion: v1
kind: ConfigMap
{{ include "outrigger.metadata" (list . "-client") }}
data:
  cloud-config.yaml: |
    address: {{ include "outrigger.host" . }}:8086
    cert: /etc/outrigger/tls/tls.crt
    key: /etc/outrigger/tls/tls.key
    cacert: /etc/outrigger/tls/ca.crt
