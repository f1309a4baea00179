//! The simulated cloud.

use serde_json::json;

use crate::{fakes::sim::Sim, support::Server};

crate::contract::suite!(Sim);

mod launching {
    use super::Sim;

    crate::contract::suite!(Sim<true>);
}

mod with_no_size {
    use super::Sim;

    crate::contract::suite!(Sim<true, false>);
}

#[tokio::test]
async fn a_kube_env_shapes_the_template_and_a_malformed_one_fails_only_its_own() {
    let group = |name, variables| json!({"name": name, "max": 1, "kubeEnv": format!("TOKEN: hunter2\nAUTOSCALER_ENV_VARS: {variables}\n")});
    let groups =
        [group("good", "node_labels=a=b;node_taints=;kube_reserved=cpu=60m"), group("bad", "node_taints=hunter2")];
    let config = json!({"clouds": [{"provider": "sim", "groups": groups}]});
    let server = Server::start(&config, &[("RUST_LOG".into(), "trace".into())]).await;

    let template = server.template("good").await.unwrap();
    assert_eq!([&template.labels["a"], &template.allocatable["cpu"]], ["b", "1940m"]);
    let status = server.template("bad").await.unwrap_err();
    assert!(status.message().contains("node_taints"), "{status}");
    server.until_logged("node_taints").await;
    assert!(!format!("{status} {}", server.log()).contains("hunter2"));
}
