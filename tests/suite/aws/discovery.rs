//! Which groups are served, and what reading them costs.

use serde_json::json;

use super::{POOL, bounds, pool, serve};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec, Shortage,
        aws::{FakeAws, Fault},
    },
    support::{Server, real, until},
};

const DESCRIBE: &str = "DescribeAutoScalingGroups";

fn specs(names: &[&str]) -> Vec<GroupSpec> {
    names.iter().map(|name| GroupSpec::new(name)).collect()
}

async fn serve_also_naming(aws: &FakeAws, refresh: &str, nodes: &[String]) -> Server {
    let mut entry = aws.entry();
    entry["nodes"] = json!(nodes);
    Server::start(&json!({"refreshInterval": refresh, "clouds": [entry]}), &aws.env()).await
}

#[tokio::test]
async fn a_group_needs_every_tag_and_short_pages_hide_none() {
    let (_aws, server) = serve(&specs(&["a", "b", "c", "deleted", "other-cluster", "shared"]), |account| {
        account.short_pages = Some(1);
        account.group("deleted").fields["Status"] = json!("Delete in progress");
        account.group("other-cluster").tags.remove("k8s.io/cluster-autoscaler/test");
        account.group("shared").tag("k8s.io/cluster-autoscaler/test", "shared");
    })
    .await;
    assert_eq!(server.group_ids().await, ["a", "b", "c"]);
}

#[tokio::test]
async fn named_bounds_replace_the_groups_own_as_far_as_aws_allows() {
    let aws = FakeAws::start(&specs(&["narrow", "tagged", "untagged", "wide"])).await;
    aws.edit(|account| account.group("untagged").tags.clear());
    let nodes = ["1:3:narrow", "0:5:untagged", "0:99:wide", "0:1:typo"].map(String::from);
    let server = serve_also_naming(&aws, "300ms", &nodes).await;

    assert_eq!(server.group_ids().await, ["narrow", "tagged", "untagged", "wide"]);
    for (group, expected) in [("narrow", (1, 3)), ("tagged", (0, 10)), ("untagged", (0, 5)), ("wide", (0, 10))] {
        assert_eq!(bounds(&server, group).await, expected, "{group}");
    }
    server.until_logged("AWS enforces 0:10").await;
    server.until_logged(r#"\"typo\" does not exist in us-east-1"#).await;
}

#[tokio::test]
async fn changes_to_a_groups_tags_and_bounds_are_followed() {
    let (aws, server) = serve(&specs(&["kept", "lost"]), |_| {}).await;
    aws.edit(|account| {
        account.group("lost").tags.clear();
        account.group("kept").max = 20;
        account.add(&GroupSpec::new("new"));
    });
    until("the groups change", async || server.group_ids().await == ["kept", "new"]).await;
    assert_eq!(bounds(&server, "kept").await, (0, 20));
}

#[tokio::test]
async fn an_idle_fleet_of_200_groups_costs_at_most_three_calls_a_refresh() {
    let groups: Vec<_> = (0..200).map(|n| GroupSpec::new(&format!("group-{n}")).size(1)).collect();
    let aws = FakeAws::start(&groups).await;
    // The dearest way to select them: some by name alone, so that neither kind fills its last page.
    aws.edit(|account| groups[..50].iter().for_each(|group| account.group(&group.name).tags.clear()));
    let nodes: Vec<_> = groups[..60].iter().map(|group| format!("0:10:{}", group.name)).collect();
    let server = serve_also_naming(&aws, "1s", &nodes).await;
    until("all groups are listed", async || server.groups().await.len() == 200).await;

    // Each refresh begins with a search by tags.
    aws.edit(|account| account.journal = Some(Vec::new()));
    let journal = || aws.edit(|account| account.journal.clone().unwrap());
    let is_search = |request: &String| request.contains("Filters") && !request.contains("NextToken");
    until("three refreshes are over", async || journal().into_iter().filter(is_search).count() > 3).await;
    for rest_of_refresh in journal().split(is_search) {
        assert!(rest_of_refresh.len() < 3, "{rest_of_refresh:?}");
    }
}

#[tokio::test]
async fn a_group_that_stays_short_costs_one_more_call_a_read() {
    let stuck = pool().size(1).limit(0, Shortage::Quota);
    let (aws, server) = serve(&[stuck, GroupSpec::new("idle").size(1)], |_| {}).await;
    server.failed(POOL, 1).await;
    server.refreshed().await;
    let calls = aws.listener().calls();
    assert!(calls["DescribeScalingActivities"] <= calls[DESCRIBE], "{calls:?}");
}

#[tokio::test]
async fn a_reply_that_lacks_groups_or_sizes_is_not_taken_for_empty() {
    let (aws, server) = serve(&[pool().size(2)], |_| {}).await;
    let page = |result: &str| {
        format!("<{DESCRIBE}Response><{DESCRIBE}Result>{result}</{DESCRIBE}Result></{DESCRIBE}Response>")
    };
    let sizeless = "<AutoScalingGroups><member><AutoScalingGroupName>pool</AutoScalingGroupName>\
                    <MinSize>0</MinSize><MaxSize>10</MaxSize></member></AutoScalingGroups>";
    for body in [page(""), page(sizeless), "<html>Sign in</html>".into(), String::new()] {
        // Enough to answer both a listing and the read by name that would follow an empty one.
        aws.edit(|account| (0..6).for_each(|_| account.next(DESCRIBE, Fault::Reply(200, body.clone()))));
        until("the replies are used up", async || aws.edit(|account| account.faults[DESCRIBE].len() <= 2)).await;
        assert_eq!((server.group_ids().await, server.target(POOL).await), (vec![POOL.to_owned()], 2), "{body}");
        aws.edit(|account| account.faults.clear());
    }
}

#[tokio::test]
async fn fargate_hyperpod_hybrid_and_nameless_nodes_have_no_group() {
    let (_aws, server) = serve(&[pool().size(1)], |_| {}).await;
    let ours = server.running(POOL, 1).await.remove(0);
    let instance = ours.rsplit('/').next().unwrap();
    assert_eq!(ours, format!("aws:///us-east-1a/{instance}"));
    assert_eq!(server.group_for(real(&ours)).await.as_deref(), Some(POOL));
    for id in [
        "aws:///us-east-1a/0a1b-2c3d/fargate-ip-192-168-159-181.ec2.internal",
        &format!("aws:///use1-az3/sagemaker/cluster/hyperpod-abc123-{instance}"),
        "eks-hybrid:///us-east-1/test/mi-0123456789abcdef0",
        &format!("aws://us-east-1a/{instance}"),
        "",
    ] {
        assert_eq!(server.group_for(real(id)).await, None, "{id}");
    }
}
