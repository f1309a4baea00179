# Values for the cluster-autoscaler project's own chart that point it at a release of this chart which is called
# "outrigger" and is in the same namespace. Give it an image.tag of your cluster's minor version too.

cloudProvider: externalgrpc
autoDiscovery:
  clusterName: unused # without one, the chart renders no Deployment
extraArgs:
  cloud-config: /etc/outrigger/client/cloud-config.yaml

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

extraVolumeSecrets:
  outrigger-tls: {name: outrigger-client, mountPath: /etc/outrigger/tls}
  outrigger-cloud-config: {name: outrigger-cloud-config, mountPath: /etc/outrigger/client}
