//! The ways in which an autoscaler can reach the fake AWS.

use std::time::Duration;

use serde_json::json;

use crate::{
    cluster::Setup,
    fakes::{
        Backend, Fake,
        aws::{DISCOVERY, FakeAws, REGION},
    },
    support::Server,
};

#[derive(Clone, Copy)]
pub enum Provider {
    BuiltIn,
    Outrigger { grow_by: Option<&'static str> },
}

impl Provider {
    pub const ALL: [Self; 3] =
        [Self::BuiltIn, Self::Outrigger { grow_by: Some("resize") }, Self::Outrigger { grow_by: None }];

    pub fn name(self) -> String {
        match self {
            Self::BuiltIn => "The built-in AWS provider".into(),
            Self::Outrigger { grow_by: None } => "Outrigger".into(),
            Self::Outrigger { grow_by: Some(grow_by) } => format!("Outrigger, `growBy: {grow_by}`"),
        }
    }

    /// The autoscaler's set-up, and the server that has to be kept while it runs. No machine joins by itself.
    pub async fn on(self, aws: &FakeAws) -> (Setup, Option<Server>) {
        let Self::Outrigger { grow_by } = self else { return (built_in(aws), None) };
        let mut entry = aws.entry();
        entry.as_object_mut().unwrap().remove("growBy");
        grow_by.inspect(|grow_by| entry["growBy"] = json!(grow_by));
        let server = Server::start(&json!({"clouds": [entry]}), &aws.env()).await;
        (Setup { kubelets: None, ..Setup::new(&server, &[]) }, Some(server))
    }
}

/// Every service is pointed at the fake, and instance metadata is off.
pub fn built_in(aws: &FakeAws) -> Setup {
    let url = &aws.listener().url;
    let endpoint = |service| {
        format!(
            "[ServiceOverride \"{service}\"]\nService={service}\nRegion={REGION}\nURL={url}\nSigningRegion={REGION}\n"
        )
    };
    let sealed = [("AWS_REGION", REGION), ("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", url)];
    Setup {
        cloud_config: ["autoscaling", "ec2", "eks"].map(endpoint).concat(),
        flags: vec![
            "--cloud-provider=aws".into(),
            "--aws-use-static-instance-list".into(),
            format!("--node-group-auto-discovery={DISCOVERY}"),
        ],
        env: sealed.map(|(name, value)| (name.into(), value.into())).into_iter().chain(aws.env()).collect(),
        kubelets: None,
        slow_boot: Duration::ZERO,
        priorities: None,
    }
}
