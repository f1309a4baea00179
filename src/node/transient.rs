//! Taints and labels that tell of one node or one moment, and so say nothing about the group's next node.
//!
//! In each list, a final `*` stands for any text.

use super::taint::Taint;

/// The autoscaler takes these off whatever it models a group on.
const DROPPED_TAINTS: [&str; 16] = [
    "DeletionCandidateOfClusterAutoscaler",
    "NodeWithImpairedVolumes",
    "ToBeDeletedByClusterAutoscaler",
    "cloud.google.com/impending-node-termination",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "status-taint.cluster-autoscaler.kubernetes.io/*",
];

/// Agents take these off a node as it starts, or put them on as it ends. The autoscaler has to be told of them.
const AGENT_TAINTS: [&str; 14] = [
    "aws-node-termination-handler/*",
    "cni.istio.io/not-ready",
    "disk.csi.azure.com/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
    "eks.amazonaws.com/nodegroup=unschedulable",
    "file.csi.azure.com/agent-not-ready",
    "fsx.csi.aws.com/agent-not-ready",
    "node.cilium.io/agent-not-ready",
    "node.cluster.x-k8s.io/uninitialized",
    "node.kubernetes.io/out-of-service",
    "readiness.k8s.io/*",
    "remediator.kubernetes.azure.com/unschedulable",
    "s3.csi.aws.com/agent-not-ready",
];

/// These name one machine or the release that it runs, or are a provisioner's own notes.
const TRANSIENT_LABELS: [&str; 36] = [
    "aks-managed-*",
    "aksEngineVersion",
    "alpha.eksctl.io/instance-id",
    "cloud.google.com/gke-container-runtime",
    "cloud.google.com/gke-logging-variant",
    "cloud.google.com/gke-netd-ready",
    "cloud.google.com/gke-stack-type",
    "cloud.google.com/private-node",
    "cluster-autoscaler-enabled",
    "cluster-autoscaler-name",
    "creationSource",
    "eks.amazonaws.com/nodegroup-image",
    "eks.amazonaws.com/sourceLaunchTemplate*",
    "k8s.io/cloud-provider-aws",
    "kubernetes.azure.com/azure-cni-overlay",
    "kubernetes.azure.com/cluster",
    "kubernetes.azure.com/consolidated-additional-properties",
    "kubernetes.azure.com/kubelet-*",
    "kubernetes.azure.com/localdns-state",
    "kubernetes.azure.com/network-*",
    "kubernetes.azure.com/node-image-version",
    "kubernetes.azure.com/nodenetwork-*",
    "kubernetes.azure.com/nodepool-type",
    "kubernetes.azure.com/podnetwork-*",
    "kubernetes.azure.com/role",
    "kubernetes.io/hostname",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "node.kubernetes.io/windows-build",
    "nvidia.com/cuda.*",
    "nvidia.com/gfd.timestamp",
    "nvidia.com/gpu-driver-upgrade-state",
    "orchestrator",
    "poolName",
    "resourceNameSuffix",
    "topology.k8s.aws/network-node-layer-*",
    "vpc.amazonaws.com/has-trunk-attached",
];

pub fn is_dropped_taint(key: &str) -> bool {
    is_among(key, &DROPPED_TAINTS)
}

pub fn is_agent_taint(taint: &Taint) -> bool {
    is_among(&taint.key, &AGENT_TAINTS) || is_among(&format!("{}={}", taint.key, taint.value), &AGENT_TAINTS)
}

pub fn is_transient_label(key: &str) -> bool {
    is_among(key, &TRANSIENT_LABELS)
}

pub fn is_among(key: &str, patterns: &[impl AsRef<str>]) -> bool {
    let matches = |pattern: &str| pattern.strip_suffix('*').map_or(key == pattern, |start| key.starts_with(start));
    patterns.iter().any(|pattern| matches(pattern.as_ref()))
}
