# What AWS adds to the values of the cluster-autoscaler chart. See docs/aws.md.

# Fill this in for a new release that uses IAM roles for service accounts. EKS Pod Identity needs none of it.
# rbac:
#   serviceAccount:
#     annotations:
#       eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/outrigger

# The labels that the built-in provider ignores. They matter only under --balance-similar-node-groups.
# The chart drops the suffix after the underscore, which keeps these keys apart from each other and from your own.
extraArgs:
  balancing-ignore-label_aws1: alpha.eksctl.io/instance-id
  balancing-ignore-label_aws2: alpha.eksctl.io/nodegroup-name
  balancing-ignore-label_aws3: eks.amazonaws.com/nodegroup
  balancing-ignore-label_aws4: k8s.amazonaws.com/eniConfig
  balancing-ignore-label_aws5: lifecycle
  balancing-ignore-label_aws6: topology.ebs.csi.aws.com/zone
  balancing-ignore-label_aws7: topology.k8s.aws/zone-id
  # EKS puts these in a managed group's user data, and so on its template.
  balancing-ignore-label_aws8: eks.amazonaws.com/nodegroup-image
  balancing-ignore-label_aws9: eks.amazonaws.com/sourceLaunchTemplateId
  balancing-ignore-label_aws10: eks.amazonaws.com/sourceLaunchTemplateVersion
