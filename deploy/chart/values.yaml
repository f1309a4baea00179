image:
  repository: registry.example.com/outrigger
  tag: "" # defaults to the chart's appVersion
imagePullSecrets: []

# The content of outrigger.yaml; see docs/configuration.md.
config:
  clouds: []

serviceAccount:
  # Your cloud's identity goes here, and for Azure also in podLabels.
  annotations: {}
podLabels: {}
env: []
# For a cloud config or a key file.
extraVolumes: []
extraVolumeMounts: []

tls:
  # By default the chart makes an authority for this release alone. If you name a cert-manager issuer instead,
  # everyone who holds a client certificate from it can delete machines.
  issuerRef: {}
  # The autoscaler reads its certificate only when it starts, so it must restart within the last third of this.
  clientDuration: 8760h

networkPolicy:
  enabled: true
  # The pods in this namespace that may reach the gRPC port.
  autoscalerLabels:
    app.kubernetes.io/name: externalgrpc-cluster-autoscaler

podMonitor:
  enabled: false # needs the Prometheus Operator
  labels: {}

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
