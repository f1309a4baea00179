# Select this cluster's groups: see docs/aws.md, docs/azure.md or docs/gce.md, or run `outrigger import`.
clouds:
#  - provider: aws
#    region: us-east-1
#    autoDiscovery: ["asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/CLUSTER_NAME=owned"]
