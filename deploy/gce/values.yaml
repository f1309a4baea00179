# Google Cloud's overlay for the cluster-autoscaler chart. docs/gce.md has the commands that create the identity.
rbac:
  serviceAccount:
    annotations:
      # Workload Identity. Leave it out if the pod uses its VM's service account or a credentials file.
      iam.gke.io/gcp-service-account: outrigger@PROJECT.iam.gserviceaccount.com
extraArgs:
  balancing-ignore-label_1: topology.gke.io/zone
