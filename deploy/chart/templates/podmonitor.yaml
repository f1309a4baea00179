{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "outrigger.metadata" (list . "") }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "outrigger.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: outrigger-admin
{{- end }}
