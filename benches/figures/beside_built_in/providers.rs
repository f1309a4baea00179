//! The ways in which an autoscaler can reach the fake AWS.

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
    Outrigger { grow_by: &'static str },
}

impl Provider {
    pub const ALL: [Self; 3] =
        [Self::BuiltIn, Self::Outrigger { grow_by: "resize" }, Self::Outrigger { grow_by: "launch" }];

    pub fn name(self) -> String {
        match self {
            Self::BuiltIn => "The built-in AWS provider".into(),
            Self::Outrigger { grow_by } => format!("Outrigger, `growBy: {grow_by}`"),
        }
    }

    /// The autoscaler's set-up, and the server that has to be kept while it runs. No machine joins by itself.
    pub async fn on(self, aws: &FakeAws) -> (Setup, Option<Server>) {
        let Self::Outrigger { grow_by } = self else { return (built_in(aws), None) };
        let mut entry = aws.entry();
        entry["growBy"] = json!(grow_by);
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
        priorities: None,
    }
}
