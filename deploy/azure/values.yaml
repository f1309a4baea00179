# An overlay for the cluster-autoscaler chart: workload identity, and the flags that keep AKS pools balanced.
rbac:
  serviceAccount:
    annotations:
      azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000 # the managed identity's client id

# Not podLabels, which the chart also puts in the Deployment's immutable selector.
additionalLabels:
  azure.workload.identity/use: "true"

extraArgs:
  balance-similar-node-groups: true
  balancing-ignore-label_1: agentpool
  balancing-ignore-label_2: kubernetes.azure.com/agentpool
  balancing-ignore-label_3: topology.disk.csi.azure.com/zone
  balancing-ignore-label_4: aksEngineVersion
  balancing-ignore-label_5: creationSource
  balancing-ignore-label_6: poolName
  balancing-ignore-label_7: resourceNameSuffix
  balancing-ignore-label_8: kubernetes.azure.com/node-image-version
  balancing-ignore-label_9: kubernetes.azure.com/consolidated-additional-properties
