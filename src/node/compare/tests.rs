use super::*;
use crate::node::{Product, label};

/// Words such as `cpu@2`, `pool=a` and `a=b:NoSchedule`, as resources, labels and taints.
fn node(words: &str) -> Node {
    let mut node = Node { name: "n".into(), is_ready: true, ..Node::default() };
    for word in words.split_whitespace() {
        if let Some((name, amount)) = word.split_once('@') {
            node.allocatable.insert(name.into(), amount.parse().unwrap());
        } else if word.contains(':') {
            node.taints.push(word.parse().unwrap());
        } else {
            let (key, value) = word.split_once('=').unwrap();
            let long = [("type", label::INSTANCE_TYPE), ("zone", label::ZONE)].into_iter().find(|(it, _)| *it == key);
            node.labels.insert(long.map_or(key, |(_, long)| long).into(), value.into());
        }
    }
    node
}

fn template(types: &[&str], zones: &[&str], words: &str) -> Template {
    let Node { labels, taints, allocatable, .. } = node(words);
    let products = types.iter().map(|name| Product { machine_type: name.to_string(), ..Product::default() }).collect();
    let zones = zones.iter().map(ToString::to_string).collect();
    Template { labels, taints, capacity: allocatable.clone(), allocatable, products, zones, ..Template::default() }
}

/// Each difference in a word: its fix, or else its harm.
fn found(template: &Template, nodes: &[&str]) -> String {
    let nodes: Vec<_> = nodes.iter().map(|words| node(words)).collect();
    let word = |difference: Difference| match difference.fix {
        Some(Fix::Label { key, value }) => format!("{key}={value}"),
        Some(Fix::Taint(taint)) => taint.to_string(),
        Some(Fix::Resource { name, capacity, .. }) => format!("{name}@{capacity}"),
        None => format!("{:?}", difference.harm),
    };
    differences(template, &Vec::from_iter(&nodes), &[]).into_iter().map(word).collect::<Vec<_>>().join(" ")
}

fn assert_finds(cases: &[(&str, &[&str], &str)]) {
    for (promised, nodes, expected) in cases {
        assert_eq!(found(&template(&["a"], &["z1"], promised), nodes), *expected, "{promised} against {nodes:?}");
    }
}

#[test]
fn a_template_may_be_a_little_high_but_never_low() {
    assert_finds(&[
        ("memory@7000Mi", &["memory@7000Mi", "memory@7010Mi"], ""),
        ("memory@6999Mi", &["memory@7010Mi", "memory@7000Mi"], "memory@7000Mi"),
        ("memory@100Gi", &["memory@95Gi"], "None"),
        ("memory@100Gi", &["memory@94Gi"], "memory@94Gi"),
        ("memory@700Mi", &["memory@500Mi"], "None"),
        ("cpu@1830m", &["cpu@1930m"], ""),
        ("cpu@1900m", &["cpu@1930m"], "cpu@1930m"),
        ("pods@110", &["pods@109"], "pods@109"),
        ("", &["hugepages-2Mi@0 attachable-volumes-aws-ebs@25"], ""),
    ]);
}

#[test]
fn a_device_counts_if_any_node_of_its_type_has_it() {
    assert_finds(&[
        ("a.io/gpu@4", &["a.io/gpu@4", "a.io/gpu@3", ""], ""),
        ("", &["a.io/gpu@4", ""], "a.io/gpu@4"),
        ("a.io/gpu@4", &[""], "a.io/gpu@0"),
    ]);
    let mixed = template(&["a", "b"], &[], "a.io/gpu@1");
    assert_eq!(found(&mixed, &["type=a a.io/gpu@1", "type=b"]), "a.io/gpu@0");
}

#[test]
fn a_group_of_several_types_is_held_to_its_least_and_raised_only_when_all_were_seen() {
    let mixed = template(&["a", "b"], &[], "type=a cpu@2");
    assert_eq!(found(&mixed, &["type=a cpu@2", "type=b cpu@8"]), "");
    assert_eq!(found(&mixed, &["type=b cpu@8 cloud.google.com/machine-family=b"]), "Possible");
    assert_eq!(found(&mixed, &["type=A cpu@4", "type=b cpu@8"]), "cpu@4");
    assert_eq!(found(&mixed, &["type=b cpu@1"]), "cpu@1");
}

#[test]
fn nodes_of_a_type_that_is_no_longer_launched_make_no_override() {
    assert_finds(&[
        ("type=a cpu@2", &["type=old cpu@1", "type=a cpu@2"], "Possible"),
        ("type=a cpu@2", &["type=old cpu@1"], "Certain"),
    ]);
}

#[test]
fn only_a_group_of_one_zone_is_held_to_its_zone() {
    let nodes = ["zone=z2 topology.gke.io/zone=z2"];
    assert_eq!(found(&template(&[], &["z1", "z2"], "zone=z1"), &nodes), "");
    assert_eq!(found(&template(&[], &[], "zone=0"), &nodes), "");
    let zonal = template(&[], &["z1"], "zone=z1 topology.gke.io/zone=z1");
    assert_eq!(found(&zonal, &nodes), "topology.gke.io/zone=z2 topology.kubernetes.io/zone=z2");
    assert_eq!(found(&zonal, &["zone=z1"]), "");
}

#[test]
fn a_label_is_fixed_only_where_the_nodes_agree() {
    assert_finds(&[
        ("", &["pool=a kubernetes.io/hostname=n beta.kubernetes.io/os=linux"], "pool=a"),
        ("", &["pool=a", "pool=b rack=1"], ""),
        ("pool=b", &["pool=a", "pool=a"], "pool=a"),
        ("pool=a", &["pool=a", ""], "Possible"),
        ("pool=c", &["pool=a", "pool=b"], "Certain"),
        ("pool=a", &[""], "Certain"),
        ("", &["kubernetes.azure.com/role=agent kubernetes.azure.com/localdns-state=disabled"], ""),
        ("", &["kubernetes.azure.com/azure-cni-overlay=true"], ""),
        ("kubernetes.azure.com/priority=regular", &[""], "None"),
        (
            "kubernetes.azure.com/priority=regular",
            &["kubernetes.azure.com/priority=spot"],
            "kubernetes.azure.com/priority=spot",
        ),
    ]);
}

#[test]
fn only_taints_that_last_and_keep_pods_off_count() {
    let transient =
        "ToBeDeletedByClusterAutoscaler=1:NoSchedule node.cilium.io/agent-not-ready:NoExecute a:PreferNoSchedule";
    assert_finds(&[
        ("", &[transient], ""),
        ("", &["eks.amazonaws.com/nodegroup=unschedulable:NoSchedule"], ""),
        ("", &["eks.amazonaws.com/nodegroup=db:NoSchedule"], "eks.amazonaws.com/nodegroup=db:NoSchedule"),
        ("", &["a=b:NoSchedule"], "a=b:NoSchedule"),
        ("", &["a=b:NoSchedule", ""], "Possible"),
        ("a=c:NoSchedule", &["a=b:NoSchedule"], "a=b:NoSchedule"),
        ("a=b:NoSchedule", &["a=b:NoSchedule a=b:NoExecute"], "a=b:NoExecute"),
        ("a=b:NoSchedule", &["a=b:NoSchedule", ""], "Possible"),
        ("a=b:NoSchedule", &[""], "Certain"),
        ("node.cilium.io/agent-not-ready:NoExecute", &[""], "Possible"),
        ("startup-taint.cluster-autoscaler.kubernetes.io/a:NoSchedule", &[""], ""),
    ]);
}
