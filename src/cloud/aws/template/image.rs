//! What a machine image tells about the nodes that boot from it.

use aws_sdk_ec2::types::{self as sdk, ArchitectureType, VirtualizationType};

use super::launch::{Disks, disks};
use crate::node::user_data::Bootstrap;

/// Starts an image id that names a Systems Manager parameter instead of an image.
pub const PARAMETER_PREFIX: &str = "resolve:ssm:";

pub const NVIDIA_PRESENT: &str = "nvidia.com/gpu.present";

/// The kinds of image whose kubelet settings are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    EksAmazonLinux,
    EksBottlerocket,
    Windows,
}

impl Family {
    /// From a managed node group's `amiType`.
    pub fn of_ami_type(ami_type: &str) -> Option<Self> {
        match ami_type.split('_').next()? {
            "AL2" | "AL2023" => Some(Self::EksAmazonLinux),
            "BOTTLEROCKET" => Some(Self::EksBottlerocket),
            "WINDOWS" => Some(Self::Windows),
            _ => None,
        }
    }

    /// From an image's name, or the public parameter that points at it.
    pub fn of_name(name: &str) -> Option<Self> {
        let name = name.trim_start_matches(PARAMETER_PREFIX);
        [
            ("amazon-eks-", Self::EksAmazonLinux),
            ("/aws/service/eks/optimized-ami/", Self::EksAmazonLinux),
            ("bottlerocket-aws-k8s-", Self::EksBottlerocket),
            ("/aws/service/bottlerocket/aws-k8s-", Self::EksBottlerocket),
            ("/aws/service/ami-windows-latest/", Self::Windows),
        ]
        .into_iter()
        .find_map(|(prefix, family)| name.starts_with(prefix).then_some(family))
    }
}

impl From<Bootstrap> for Family {
    fn from(bootstrap: Bootstrap) -> Self {
        match bootstrap {
            Bootstrap::AmazonLinux => Self::EksAmazonLinux,
            Bootstrap::Bottlerocket => Self::EksBottlerocket,
            Bootstrap::Windows => Self::Windows,
        }
    }
}

pub struct Image {
    pub family: Option<Family>,
    pub labels_nvidia_gpus: bool,
    pub architecture: Option<ArchitectureType>,
    pub virtualization: VirtualizationType,
    pub root_device: Option<String>,
    pub disks: Disks,
}

impl From<sdk::Image> for Image {
    fn from(image: sdk::Image) -> Self {
        // The SDK's model spells the platform with a capital, and the service without.
        let is_windows = image.platform().is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows"));
        Self {
            family: if is_windows { Some(Family::Windows) } else { image.name().and_then(Family::of_name) },
            labels_nvidia_gpus: image.name().is_some_and(labels_nvidia_gpus),
            architecture: image.architecture().map(|architecture| architecture.as_str().into()),
            disks: disks!(image),
            virtualization: image.virtualization_type.unwrap_or(VirtualizationType::Hvm),
            root_device: image.root_device_name,
        }
    }
}

/// EKS's images for NVIDIA's GPUs have set [`NVIDIA_PRESENT`] since early 2026, and Bottlerocket's since its variants
/// for Kubernetes 1.35. A label that is promised wrongly would be taken for the GPU label, so the date errs late.
fn labels_nvidia_gpus(name: &str) -> bool {
    let is_new = match name.strip_prefix("bottlerocket-aws-k8s-1.") {
        Some(rest) => rest.split('-').next().and_then(|minor| minor.parse().ok()) >= Some(35),
        None => name.starts_with("amazon-eks-node-al2023-") && name.rsplit('-').next() >= Some("v20260401"),
    };
    is_new && name.contains("-nvidia-")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_newer_nvidia_images_label_their_gpus() {
        for (name, does) in [
            ("amazon-eks-node-al2023-x86_64-nvidia-1.33-v20260612", true),
            ("amazon-eks-node-al2023-x86_64-nvidia-1.33-v20251103", false),
            ("amazon-eks-node-al2023-x86_64-standard-1.33-v20260612", false),
            ("bottlerocket-aws-k8s-1.35-nvidia-x86_64-v1.60.0-0a1b2c3d", true),
            ("bottlerocket-aws-k8s-1.34-nvidia-x86_64-v1.60.0-0a1b2c3d", false),
        ] {
            assert_eq!(super::labels_nvidia_gpus(name), does, "{name}");
        }
    }
}
