//! The configuration file, as people write it and as the docs show it.

use tempfile::NamedTempFile;

use crate::support::{Ran, Server, assert_loads, run};

const CLEAN: &str = "\
capacityHold: 0s
clouds:
  - provider: sim
    groups:
      - name: a
        max: 3
        spot: true
        labels: {fast: 'true', disks: '3', version: '1.10'}
      - name: b
        max: 3
";

async fn check(file: impl AsRef<[u8]>) -> Ran {
    let saved = NamedTempFile::with_suffix("-outrigger.yaml").unwrap();
    std::fs::write(&saved, file).unwrap();
    run(&["check", "--config", saved.path().to_str().unwrap()]).await
}

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    let meaning = async |file: &str| {
        let server = Server::from_yaml(file).await;
        (server.groups().await, server.template("a").await.unwrap())
    };
    let json = r#"{"clouds": [{"groups": [{"labels": {"fast": true, "disks": 3, "version": 1.10}, "max": 3, "name": "a"},
        {"max": "3", "name": "b"}], "provider": "sim"}]}"#;
    let expected = meaning(CLEAN).await;
    for file in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("# ours\n---\n{}overrides:\n# - group: a\n---\n", CLEAN.replace("max: 3", "max: 3  # why not")),
        CLEAN.replace('\'', ""),
        CLEAN.replace("max: 3", "max: \"3\"").replace("spot: true", "spot: 'true'"),
        CLEAN
            .replace("- name: a", "- &a\n        name: a")
            .replace("name: b\n        max: 3", "name: b\n        <<: *a"),
        CLEAN.replace("groups:\n", &format!("groups:\n{}", "      # a long\u{a0}story\n".repeat(100))),
        json.to_owned(),
    ] {
        assert_eq!(meaning(&file).await, expected, "{file}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(check(utf16).await.stdout, check(CLEAN).await.stdout);
}

#[cfg(all(feature = "aws", feature = "azure", feature = "gce"))]
#[tokio::test]
async fn keys_that_do_not_fit_together_are_found_offline() {
    let mig = "autoDiscovery: ['mig:namePrefix=a,min=0,max=1']";
    for (entry, cause) in [
        ("provider: sim, groups: [{name: a, max: 1}, {name: A, max: 1}]".into(), "two groups are named"),
        ("provider: aws".into(), "no groups are selected"),
        ("provider: azure".into(), "no groups are selected"),
        ("provider: gce".into(), "no groups are selected"),
        ("provider: aws, nodes: ['0:1:a'], externalId: ab".into(), "externalId needs a roleArn"),
        ("provider: azure, nodes: ['0:1:a', '0:2:a']".into(), "twice"),
        (format!("provider: gce, {mig}, zone: us-east1-b, region: us-east1"), "not both"),
    ] {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("clouds: [{{{entry}}}]")).unwrap();
        let ran = run(&["check", "--offline", "--config", file.path().to_str().unwrap()]).await;
        assert!(!ran.ok && ran.stderr.contains(cause), "{entry}: {ran:?}");
    }
}

#[tokio::test]
async fn a_mistake_stops_start_up_with_its_file_line_and_cause() {
    let second_cloud = |entry| format!("{CLEAN}  - {{provider: {entry}, groups: []}}\n");
    for (file, line, cause) in [
        (CLEAN.replace("capacityHold", "capacityhold"), 1, "unknown field `capacityhold`"),
        (CLEAN.replace("0s", "180"), 1, "a duration with a unit"),
        (CLEAN.replace("capacityHold: 0s", "refreshInterval: 1h"), 1, "100ms to 2m"),
        (CLEAN.replace(" 0s", ""), 1, "the value is missing"),
        (CLEAN.replace("  - provider", "\t- provider"), 3, "not tabs"),
        (CLEAN.replace("sim", "simm"), 3, "unknown provider"),
        (CLEAN.replace("groups:", "region: x\n    groups:"), 4, "unknown field `region`"),
        (CLEAN.replace("spot: true", "min: 4"), 5, "min 4 is above max 3"),
        (CLEAN.replace("spot: true", "max: 4"), 7, "duplicate"),
        (CLEAN.replace("spot: true", "size: -1"), 7, "a whole number"),
        (CLEAN.replace("spot: true", "memory: 8GB"), 7, "a quantity"),
        (CLEAN.replace("spot: true", "taints: a:NoSchedule"), 7, "expected a list"),
        (CLEAN.replace("spot: true", "taints: [a=b]"), 7, "a taint"),
        (CLEAN.replace("'true'", "very true"), 8, "a label value"),
        (CLEAN.replace("name: b", "name: a"), 3, "two groups are named"),
        (format!("{CLEAN}prices: {{perCpu: 0}}"), 11, "above zero"),
        (format!("{CLEAN}overrides: [{{group: a, resources: {{pods: 1.5}}}}]"), 11, "a whole number"),
        (second_cloud("sim"), 11, "needs a name"),
        (second_cloud("sim, name: sim"), 11, "already called sim"),
        (second_cloud("sim, name: a/b"), 11, "a name of letters"),
    ] {
        let ran = check(&file).await;
        let place = format!("outrigger.yaml, line {line}: ");
        assert!(!ran.ok && ran.stderr.contains(&place) && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
}

#[tokio::test]
async fn fixed_words_are_taken_in_any_case() {
    let group = "{name: a, max: 1, spot: tRUE, stock: 0, shortage: Quota, taints: ['Team=ML:noschedule']}";
    let server = Server::from_yaml(&format!("clouds: [{{provider: SIM, groups: [{group}]}}]")).await;
    assert_eq!(server.template("a").await.unwrap().taints, ["Team=ML:NoSchedule"]);
    server.increase("a", 1).await.unwrap();
    assert_eq!(server.failed("a", 1).await[0].error.as_ref().unwrap().error_code, "QuotaExceeded");
}

#[tokio::test]
async fn a_pasted_space_is_named_where_it_is_the_cause_and_only_there() {
    let file = format!("# harmless\u{a0}here\n{CLEAN}");
    for (typed, pasted, cause) in [
        ("provider: sim", "provider:\u{a0}sim", "line 4: column 14 has a non-breaking space (U+00A0)"),
        ("provider: sim", "provider: sim\u{a0}", "line 4: column 18 has a non-breaking space"),
        ("    groups", "\u{a0}\u{a0}\u{a0}\u{a0}groups", "line 5: column 1 has a non-breaking space"),
        ("- name: b", "-\u{202f}name: b", "line 10: column 8 has a non-breaking space (U+202F)"),
        ("spot", "\u{200b}spot", "line 8: column 9 has an invisible character (U+200B)"),
        ("spot", "sport", "line 8: unknown field `sport`"),
    ] {
        let ran = check(file.replace(typed, pasted)).await;
        assert!(!ran.ok && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
}

#[tokio::test]
async fn thousands_of_groups_may_share_an_anchor() {
    let labels: String = (0..20).map(|n| format!("label-{n}: x, ")).collect();
    let mut file = format!("clouds:\n- provider: sim\n  groups:\n  - &all {{name: g, max: 1, labels: {{{labels}}}}}\n");
    file.extend((0..3000).map(|n| format!("  - {{<<: *all, name: g{n}}}\n")));
    assert_loads(&file).await;
}

#[tokio::test]
async fn an_alias_bomb_is_refused() {
    let start = "clouds:\n- provider: sim\n  groups:\n";
    let mut deep = format!("{start}  - &a0 [x, x]\n");
    deep.extend((0..40).map(|n| format!("  - &a{} [*a{n}, *a{n}]\n", n + 1)));
    let copies = "  - *a\n".repeat(2000);
    let wide = format!("{start}  - &a {{name: a, max: 1, kubeEnv: {}}}\n{copies}", "x".repeat(500_000));
    for file in [deep, wide] {
        let ran = check(file).await;
        assert!(!ran.ok && ran.stderr.contains("with its aliases written out"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_at_all_is_named() {
    for (ran, cause) in [
        (run(&["serve", "--config", "/nonexistent/outrigger.yaml"]).await, "cannot read /nonexistent/outrigger.yaml"),
        (check("# nothing\n").await, "outrigger.yaml is empty"),
        (check("clouds: []").await, "outrigger.yaml: clouds is empty"),
        (check(b"clouds:\n  - name: caf\xe9").await, "outrigger.yaml: line 2 is not UTF-8"),
        (check(format!("{CLEAN}{}", "#".repeat(1 << 20))).await, "outrigger.yaml is larger than the limit of 1 MiB"),
    ] {
        assert!(!ran.ok && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
}

#[tokio::test]
async fn overrides_apply_in_order_to_the_groups_that_they_match() {
    let overrides = "
overrides:
  - {group: '*', labels: {team: all, site: x}, reserved: {cpu: 100m, memory: 1Gi}}
  - {group: a, labels: {team: ml}, taints: ['gpu:NoSchedule'], resources: {memory: 4Gi, example.com/fpga: 2}}
";
    let server = Server::from_yaml(&format!("{CLEAN}{overrides}")).await;
    let (a, b) = (server.template("a").await.unwrap(), server.template("b").await.unwrap());
    assert_eq!([&a.labels["team"], &a.labels["site"], &b.labels["team"]], ["ml", "x", "all"]);
    assert_eq!((a.taints, b.taints), (vec!["gpu=:NoSchedule".to_owned()], vec![]));
    assert_eq!(
        [&a.capacity["memory"], &a.allocatable["memory"], &a.allocatable["example.com/fpga"]],
        ["4Gi", "3Gi", "2"]
    );
    assert_eq!([&b.capacity["cpu"], &b.allocatable["cpu"]], ["2", "1900m"]);
}

#[cfg(all(feature = "aws", feature = "azure", feature = "gce"))]
#[tokio::test]
async fn every_example_in_the_docs_loads() {
    use crate::support::repository_file;

    let docs = std::fs::read_dir(repository_file("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples = 0;
    for page in docs.chain([repository_file("README.md").into()]) {
        let text = std::fs::read_to_string(page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| !block.contains("config:") && block.contains("clouds:\n")) {
            assert_loads(block).await;
            examples += 1;
        }
    }
    assert!(examples >= 8, "only {examples} examples were found");
}
