//! Prometheus' own checks of the metrics and the alert rules.

use std::fs;

use crate::support::{Authority, Pki, Server, output_of, program, repository_file, until};

#[tokio::test]
#[ignore = "needs promtool"]
async fn the_metrics_pass_promtool_and_are_the_ones_that_the_docs_and_alerts_name() {
    let authority = Authority::new("ours");
    let pki = Pki::new(&authority);
    let server = Server::spawn(None, &[&["--demo"], &pki.server_flags()[..]].concat(), &[]).await.ready().await;
    let client = authority.client(&server.address, Some(&authority));
    client.increase("gpu", 2).await.unwrap();
    client.failed("gpu", 1).await;
    server.increase("gpu", 1).await.unwrap_err();
    until("the refusal is counted", async || server.metric("outrigger_connections_refused_total", &[]).await.is_some())
        .await;

    let metrics = server.admin_get("/metrics").await.1;
    output_of(program("promtool").args(["check", "metrics"]), &metrics).await.unwrap();

    let served: Vec<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE outrigger_")?.split(' ').next()).collect();
    let [docs, alerts] = ["docs/operations.md", "deploy/monitoring/alerts.yaml"]
        .map(|it| fs::read_to_string(repository_file(it)).unwrap());
    for name in &served {
        assert!(docs.contains(&format!("`{name}`")), "{name} is not documented");
    }
    for rest in alerts.split("outrigger_").skip(1) {
        let name = rest.split(|c: char| !c.is_ascii_lowercase() && c != '_').next().unwrap();
        assert!(served.contains(&name), "an alert uses {name}, which is not served");
    }
    let rules = ["check", "rules", &repository_file("deploy/monitoring/alerts.yaml")];
    output_of(program("promtool").args(rules), "").await.unwrap();
}
