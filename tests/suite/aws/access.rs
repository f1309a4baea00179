//! Settings, credentials, roles and endpoints.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{POOL, pool};
use crate::{
    fakes::{
        Backend, Fake,
        aws::{BUILT_IN_POLICY, DISCOVERY, FakeAws, LAUNCH_POLICY, LaunchingAws, REGION, Role},
    },
    support::{Server, outrigger, real},
};

const ROLE: &str = "arn:aws:iam::210987654321:role/outrigger";
const SESSION_TOKEN: &str = "the-session-token";

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn with(mut entry: Value, settings: Value) -> Value {
    entry.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    json!({"refreshInterval": "300ms", "clouds": [entry]})
}

fn env_with(aws: &FakeAws, more: &[(&str, &str)]) -> Vec<(String, String)> {
    aws.env().into_iter().chain(more.iter().map(|(name, value)| ((*name).into(), (*value).into()))).collect()
}

/// All that a failing `check` prints.
async fn complaint(config: &Value, env: Vec<(String, String)>) -> String {
    let config = file(&config.to_string());
    let output = outrigger().envs(env).arg("check").arg("--config").arg(config.path()).output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success(), "{printed}");
    printed
}

async fn grows_and_shrinks(server: &Server) {
    server.increase(POOL, 1).await.unwrap();
    server.delete(POOL, [real(&server.running(POOL, 1).await[0])]).await.unwrap();
    server.running(POOL, 0).await;
    assert_eq!(server.template(POOL).await.unwrap().capacity["cpu"], "2");
}

#[tokio::test]
async fn the_shipped_policy_is_enough_and_adds_one_read_and_launching_to_the_built_in_one() {
    let policy: Value = serde_json::from_str(include_str!("../../../deploy/aws/policy.json")).unwrap();
    let mut actions = Vec::new();
    for rule in policy["Statement"].as_array().unwrap() {
        let own = rule["Action"].as_array().cloned().unwrap_or_else(|| vec![rule["Action"].clone()]);
        let own: Vec<_> = own.iter().map(|action| action.as_str().unwrap().to_owned()).collect();
        let only_reads = own.iter().all(|action| action.contains(":Describe") || action.contains(":Get"));
        assert!(only_reads || rule["Condition"].is_object(), "{rule}");
        actions.extend(own);
    }
    let added: Vec<_> = actions.iter().filter(|action| !BUILT_IN_POLICY.contains(&action.as_str())).collect();
    assert_eq!(added, [&["ec2:DescribeAvailabilityZones"], &LAUNCH_POLICY[..]].concat());
    assert_eq!(actions.len(), BUILT_IN_POLICY.len() + added.len());

    let aws = LaunchingAws::start(&[pool()]).await;
    aws.0.edit(|account| account.policy = actions.into_iter().collect());
    grows_and_shrinks(&Server::on(&aws).await).await;
    assert_eq!((aws.0.calls("LaunchInstances"), aws.0.calls("SetDesiredCapacity")), (1, 0));
}

#[tokio::test]
async fn a_role_reaches_another_account_and_no_secret_reaches_the_log() {
    let aws = FakeAws::start(&[pool()]).await;
    let role = Role { arn: ROLE, external_id: Some("ours"), session_token: SESSION_TOKEN };
    aws.edit(|account| account.role = Some(role));
    let config = with(aws.entry(), json!({"roleArn": ROLE, "externalId": "ours"}));
    let server = Server::start(&config, &env_with(&aws, &[("RUST_LOG", "trace")])).await;
    grows_and_shrinks(&server).await;

    assert_eq!(aws.calls("AssumeRole"), 1);
    for secret in [SESSION_TOKEN, "the-users-secret", "the-roles-secret", "c2VjcmV0"] {
        assert!(!server.log().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn the_sdks_own_variables_give_the_region_and_endpoints() {
    let aws = FakeAws::start(&[pool()]).await;
    let url = aws.listener().url.as_str();
    let variables =
        [("AWS_DEFAULT_REGION", REGION), ("AWS_ENDPOINT_URL_AUTO_SCALING", url), ("AWS_ENDPOINT_URL_EC2", url)];
    let flags = ["--cloud-provider", "aws", "--nodes", "0:3:pool"];
    let server = Server::spawn(None, &flags, &env_with(&aws, &variables)).await.ready().await;
    assert_eq!(server.template(POOL).await.unwrap().labels["topology.kubernetes.io/region"], REGION);
}

#[tokio::test]
async fn a_cloud_config_overrides_endpoints_and_signing_in_its_region_alone() {
    let aws = FakeAws::start(&[pool()]).await;
    let section = |service: &str, region: &str, url: &str| {
        format!(
            "[ServiceOverride \"{service}-{region}\"]\r\nService={service}\r\nRegion = {region}\r\n\
             URL = \"{url}\" ; private\r\nSigningRegion={REGION}\r\n"
        )
    };
    let url = &aws.listener().url;
    let elsewhere = section("autoscaling", "us-west-2", "http://127.0.0.1:1");
    let config =
        file(&[section("autoscaling", "private-1", url), elsewhere, section("ec2", "private-1", url)].concat());
    let path = config.path().to_str().unwrap();
    let flags = ["--cloud-provider=aws", "--node-group-auto-discovery", DISCOVERY, "--cloud-config", path];
    let server = Server::spawn(None, &flags, &env_with(&aws, &[("AWS_REGION", "private-1")])).await.ready().await;
    assert_eq!(server.template(POOL).await.unwrap().labels["topology.kubernetes.io/region"], "private-1");
}

#[tokio::test]
async fn check_says_how_to_mend_what_keeps_groups_from_being_read() {
    let aws = FakeAws::start(&[pool()]).await;
    for (settings, env, advice) in [
        (json!({}), Vec::new(), "give the pod an IAM role"),
        (json!({}), env_with(&aws, &[("AWS_ACCESS_KEY_ID", "AKIAWRONG")]), "check the credentials"),
        (json!({"region": null}), aws.env(), "set `region` or AWS_REGION"),
        (json!({"roleArn": ROLE}), aws.env(), "allow sts:AssumeRole"),
        (json!({"endpoint": "http://127.0.0.1:1"}), aws.env(), "could not be sent"),
        (json!({"autoDiscovery": ["asg:tag=a, b"]}), aws.env(), "a group needs every one of these tags"),
    ] {
        let printed = complaint(&with(aws.entry(), settings), env).await;
        assert!(printed.contains(advice), "expected {advice:?} in:\n{printed}");
    }
}

#[tokio::test]
async fn a_wrong_setting_is_refused_with_its_cause_before_any_call() {
    let aws = FakeAws::start(&[]).await;
    for (settings, cause) in [
        (json!({"autoDiscovery": []}), "no groups are selected"),
        (json!({"autoDiscovery": ["asg:tag="]}), "not a list of tags"),
        (json!({"nodes": ["0:1:a", "0:2:a"]}), "named twice"),
        (json!({"nodes": ["0:1:arn:aws:autoscaling:us-east-1"]}), "bare name"),
        (json!({"region": "US East"}), "not a region"),
        (json!({"roleArn": "outrigger"}), "not a role's ARN"),
        (json!({"externalId": "ours"}), "needs a roleArn"),
        (json!({"endpoint": "localhost:5000"}), "expected a URL"),
        (json!({"memoryOverhead": "7.5"}), "such as 7.5%"),
        (json!({"cloudConfig": "/nonexistent/cloud.conf"}), "cannot read /nonexistent/cloud.conf"),
        (json!({"zone": "us-east-1a"}), "unknown field"),
    ] {
        let printed = complaint(&with(aws.entry(), settings), aws.env()).await;
        assert!(printed.contains(cause), "expected {cause:?} in:\n{printed}");
    }
    assert_eq!(aws.listener().calls().len(), 0);
}

#[tokio::test]
async fn check_fails_a_role_that_could_not_remove_a_node_or_see_a_failed_launch() {
    for action in ["DescribeAutoScalingInstances", "DescribeScalingActivities"] {
        let aws = FakeAws::start(&[pool().size(1)]).await;
        aws.edit(|account| account.policy.retain(|allowed| !allowed.ends_with(action)));
        let report = super::check(&aws).await;
        assert!(report.contains(action) && report.contains("1 problem"), "{report}");
    }
}
