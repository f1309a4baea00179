# What AWS adds to the values of the cluster-autoscaler chart. See docs/aws.md.

rbac:
  serviceAccount:
    annotations:
      # IAM roles for service accounts. With EKS Pod Identity, remove this annotation.
      eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/outrigger

# The labels that the built-in provider ignores under --balance-similar-node-groups.
extraArgs:
  balancing-ignore-label_1: alpha.eksctl.io/instance-id
  balancing-ignore-label_2: alpha.eksctl.io/nodegroup-name
  balancing-ignore-label_3: eks.amazonaws.com/nodegroup
  balancing-ignore-label_4: k8s.amazonaws.com/eniConfig
  balancing-ignore-label_5: lifecycle
  balancing-ignore-label_6: topology.ebs.csi.aws.com/zone
  balancing-ignore-label_7: topology.k8s.aws/zone-id
