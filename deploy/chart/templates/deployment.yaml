apiVersion: v1
kind: ServiceAccount
{{ include "outrigger.metadata" (list . "") }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
# Outrigger never talks to the Kubernetes API. Cloud identities mount tokens of their own.
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
{{ include "outrigger.metadata" (list . "") }}
spec:
  # A second server would not know of the first one's writes in flight.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "outrigger.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "outrigger.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: outrigger
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - serve
            - --config=/etc/outrigger/config/outrigger.yaml
            - --listen=:8086
            - --admin-listen=:8087
            - --tls-cert=/etc/outrigger/tls/tls.crt
            - --tls-key=/etc/outrigger/tls/tls.key
            - --tls-client-ca=/etc/outrigger/tls/ca.crt
            - --log-format=json
          env: {{ toJson .Values.env }}
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: outrigger-admin, containerPort: 8087}
          readinessProbe:
            httpGet: {path: /readyz, port: 8087}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 8087}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/outrigger/config, readOnly: true}
            - {name: tls, mountPath: /etc/outrigger/tls, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: tls
          secret: {secretName: {{ .Release.Name }}-server}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
