//! What a machine image tells about the nodes that boot from it.

use aws_sdk_ec2::types::{self as sdk, ArchitectureType, VirtualizationType};

use super::launch::{Disks, disks};
use crate::node::user_data::Bootstrap;

/// Starts an image id that names a Systems Manager parameter instead of an image.
pub const PARAMETER_PREFIX: &str = "resolve:ssm:";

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
            architecture: image.architecture().map(|architecture| architecture.as_str().into()),
            disks: disks!(image),
            virtualization: image.virtualization_type.unwrap_or(VirtualizationType::Hvm),
            root_device: image.root_device_name,
        }
    }
}
