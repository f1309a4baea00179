# What Azure adds to the values of the cluster-autoscaler chart. See docs/azure.md.

# Fill this in for a new release that uses workload identity.
# rbac:
#   serviceAccount:
#     annotations:
#       azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000 # the managed identity's client id

# Gives the pod its workload identity. Under podLabels it would change the Deployment's immutable selector.
additionalLabels:
  azure.workload.identity/use: "true"

# The labels that the built-in provider ignores. They matter only under --balance-similar-node-groups, and then add any
# plain tag that differs between pools.
# The chart drops the suffix after the underscore, which keeps these keys apart from each other and from your own.
extraArgs:
  balancing-ignore-label_azure1: agentpool
  balancing-ignore-label_azure2: kubernetes.azure.com/agentpool
  balancing-ignore-label_azure3: topology.disk.csi.azure.com/zone
  balancing-ignore-label_azure4: aksEngineVersion
  balancing-ignore-label_azure5: creationSource
  balancing-ignore-label_azure6: poolName
  balancing-ignore-label_azure7: resourceNameSuffix
  balancing-ignore-label_azure8: kubernetes.azure.com/node-image-version
  balancing-ignore-label_azure9: kubernetes.azure.com/consolidated-additional-properties
