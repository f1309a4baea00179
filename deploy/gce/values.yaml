# What Google Cloud adds to the values of the cluster-autoscaler chart. See docs/gce.md.

# Fill this in for a new release that uses Workload Identity. A VM's service account or a credentials file needs none of it.
# rbac:
#   serviceAccount:
#     annotations:
#       iam.gke.io/gcp-service-account: outrigger@PROJECT.iam.gserviceaccount.com

# The label that the built-in provider ignores. It matters only under --balance-similar-node-groups.
# The chart drops the suffix after the underscore, which keeps this key apart from your own.
extraArgs:
  balancing-ignore-label_gce1: topology.gke.io/zone
