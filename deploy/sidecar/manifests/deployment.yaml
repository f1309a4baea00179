apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-autoscaler
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cluster-autoscaler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cluster-autoscaler}
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532 # only the socket's owner and this group may use it
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: outrigger
          image: outrigger
          # Makes it a sidecar, which starts before the autoscaler and stops after it. Needs Kubernetes 1.29.
          restartPolicy: Always
          args:
            - serve
            - --config=/etc/outrigger/outrigger.yaml
            - --listen=unix:/run/outrigger/grpc.sock # for the autoscaler
            - --writer=unix:/run/outrigger/grpc.sock
            - --listen=127.0.0.1:8086 # only reads, for grpcurl and port-forwards
            - --admin-listen=:8087
            - --log-format=json
          env:
            - {name: OUTRIGGER_SERVER, value: "unix:/run/outrigger/grpc.sock"} # for commands run in this container
          ports:
            - {name: outrigger-admin, containerPort: 8087}
          startupProbe:
            httpGet: {path: /readyz, port: 8087}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: 8087}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: outrigger, mountPath: /etc/outrigger, readOnly: true}
            - {name: outrigger-socket, mountPath: /run/outrigger}
      containers:
        - name: cluster-autoscaler
          image: registry.k8s.io/autoscaling/cluster-autoscaler
          command: [./cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/outrigger/cloud-config.yaml
          livenessProbe:
            httpGet: {path: /health-check, port: 8085}
          resources:
            requests: {cpu: 100m, memory: 600Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: outrigger, mountPath: /etc/outrigger, readOnly: true}
            - {name: outrigger-socket, mountPath: /run/outrigger}
      volumes:
        - name: outrigger
          configMap: {name: outrigger}
        - name: outrigger-socket
          # On disk it would count as local storage, which keeps the autoscaler from removing the node.
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
