//! Reads a page item by item, when the SDK cannot read it whole.
//!
//! The SDK offers its parser only as part of a call, so each item is played to it as a reply of its own.

use aws_config::{BehaviorVersion, Region, retry::RetryConfig};
use aws_sdk_autoscaling::{
    Client, Config,
    config::Credentials,
    types::{Activity, AutoScalingGroup},
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};

use super::{reply::groups_with_sizes, xml};
use crate::cloud::{
    CloudError,
    http::{
        fields::fields,
        reply::{self, Page},
    },
};

/// A page is `<...Response><...Result><List><member>`.
const TOKEN_DEPTH: usize = 2;
const ITEM_DEPTH: usize = 3;

/// What could be read of a group that cannot be used: enough to tell whether it is selected, or else nothing.
pub struct Unreadable(pub Box<AutoScalingGroup>);

pub async fn groups(page: &str) -> Result<Page<Result<AutoScalingGroup, Unreadable>>, CloudError> {
    const ACTION: &str = "DescribeAutoScalingGroups";
    let parse = async |item: &str| {
        let client = replying(ACTION, &format!("<AutoScalingGroups>{item}</AutoScalingGroups>"));
        Box::pin(client.describe_auto_scaling_groups().send()).await.ok()?.auto_scaling_groups?.pop()
    };
    let mut items = Vec::new();
    for item in xml::elements(page, ITEM_DEPTH, "member")? {
        items.push(match parse(item).await.filter(|_| groups_with_sizes(item) == 1) {
            Some(group) => Ok(group),
            None => {
                let identity = parse(&xml::only(item, "member", fields!(AutoScalingGroupName, Tags, Status))?).await;
                Err(Unreadable(identity.unwrap_or_else(|| AutoScalingGroup::builder().build()).into()))
            }
        });
    }
    let client = replying(ACTION, &xml::elements(page, TOKEN_DEPTH, "NextToken")?.concat());
    let rest = Box::pin(client.describe_auto_scaling_groups().send()).await;
    Ok(Page { items, next: rest.map_err(|_| reply::malformed("the field NextToken is malformed"))?.next_token })
}

/// `None` stands for one that cannot be read.
pub async fn activities(page: &str) -> Result<Vec<Option<Activity>>, CloudError> {
    let mut activities = Vec::new();
    for item in xml::elements(page, ITEM_DEPTH, "member")? {
        let client = replying("DescribeScalingActivities", &format!("<Activities>{item}</Activities>"));
        let parsed = Box::pin(client.describe_scaling_activities().send()).await;
        activities.push(parsed.ok().and_then(|page| page.activities?.pop()));
    }
    Ok(activities)
}

/// A client that sends nothing, and finds `result` in the reply to `action`.
fn replying(action: &str, result: &str) -> Client {
    let document = format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>");
    let connector = SharedHttpConnector::new(Replay(document));
    let config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("none"))
        .credentials_provider(Credentials::new("none", "none", None, None, "none"))
        .retry_config(RetryConfig::disabled())
        .http_client(http_client_fn(move |_, _| connector.clone()));
    Client::from_conf(config.build())
}

#[derive(Debug)]
struct Replay(String);

impl HttpConnector for Replay {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Ok(HttpResponse::new(http::StatusCode::OK.into(), self.0.as_str().into())))
    }
}
