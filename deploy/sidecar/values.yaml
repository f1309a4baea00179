# Values for the cluster-autoscaler project's own Helm chart that run Outrigger beside the autoscaler.
# Set the image and the configuration at the end, and add your cloud's values from deploy/<cloud>/. See docs/deploying.md.

cloudProvider: externalgrpc
autoDiscovery:
  clusterName: unused # without one, the chart renders no Deployment
extraArgs:
  cloud-config: /etc/outrigger/cloud-config.yaml

rbac:
  serviceAccount:
    # The name that your cloud's identity trusts. When switching, keep the one that you have.
    name: cluster-autoscaler

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext: &restricted
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

extraVolumes:
  - name: outrigger
    configMap: {name: outrigger}
extraVolumeMounts: &mounts
  - {name: outrigger, mountPath: /etc/outrigger, readOnly: true}

initContainers:
  - name: outrigger
    image: registry.example.com/outrigger:0.1.0
    # Makes it a sidecar, which starts before the autoscaler and stops after it. Needs Kubernetes 1.29.
    restartPolicy: Always
    args: [serve, --config=/etc/outrigger/outrigger.yaml, "--admin-listen=:8087", --log-format=json]
    # The chart's extraEnv, awsRegion and azure* values do not reach this container.
    env: []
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
    securityContext: *restricted
    volumeMounts: *mounts

extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: outrigger
      namespace: "{{ .Release.Namespace }}"
    data:
      cloud-config.yaml: |
        address: 127.0.0.1:8086
      outrigger.yaml: |
        clouds:
          - provider: aws
            region: us-east-1
            autoDiscovery: ["asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod"]
