# Values for the cluster-autoscaler project's own chart that point it at a release of this chart which is called
# "outrigger" and is in the same namespace.

cloudProvider: externalgrpc
autoDiscovery:
  clusterName: unused # without one, the chart renders no Deployment
extraArgs:
  cloud-config: /etc/outrigger/config/cloud-config.yaml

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
extraVolumes:
  - name: outrigger-config
    configMap: {name: outrigger-client}
extraVolumeMounts:
  - {name: outrigger-config, mountPath: /etc/outrigger/config, readOnly: true}
