mod at_boot;
mod local_disks;

use std::io::Write;

use aws_smithy_types::base64;
use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::seeded;

const EVERYTHING: &str = "cpu ephemeral-storage memory pods label taint";

fn read(text: impl AsRef<[u8]>) -> UserData {
    UserData::read(&base64::encode(text))
}

/// What was read, then after `|` what was not.
fn summary(text: impl AsRef<[u8]>) -> String {
    let UserData { kubelet, unread, .. } = read(text);
    let mut words = Vec::new();
    for (name, number) in [("pods", kubelet.max_pods), ("usual", kubelet.usual_pods), ("cpus", kubelet.reserved_cpus)] {
        words.extend(number.map(|number| format!("{name}={number}")));
    }
    words.extend(kubelet.pods_per_core.map(|number| format!("per-core={number}")));
    words.extend(kubelet.declared.labels.iter().map(|(key, value)| format!("{key}={value}")));
    words.extend(kubelet.declared.taints.iter().map(ToString::to_string));
    let lists =
        [("kube", kubelet.kube_reserved), ("system", kubelet.system_reserved), ("evict", kubelet.eviction_margins)];
    for (list, amounts) in lists {
        words.extend(amounts.iter().map(|(name, amount)| match amount {
            Amount::Fixed(amount) => format!("{list}.{name}={amount}"),
            Amount::Percent(percent) => format!("{list}.{name}={percent}%"),
        }));
    }
    for (cause, topics) in unread.0 {
        words.push(format!("| {cause:?}"));
        words.extend(topics.into_iter().map(|topic| match topic {
            Topic::Resource(name) => name.to_owned(),
            Topic::Label(key) => key.map_or("label".into(), |key| format!("label/{key}")),
            Topic::Taint(key) => key.map_or("taint".into(), |key| format!("taint/{key}")),
        }));
    }
    words.join(" ")
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Each part is its headers and its body.
fn mime(boundary: &str, parts: &[(&str, &str)]) -> String {
    let parts: String =
        parts.iter().map(|(headers, body)| format!("--{boundary}\r\n{headers}\r\n\r\n{body}\r\n")).collect();
    format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\r\n\r\n{parts}--{boundary}--\r\n"
    )
}

const NODEADM_PART: &str = "Content-Type: application/node.eks.aws";
const SCRIPT_PART: &str = "Content-Type: text/x-shellscript\r\nContent-Type: charset=\"us-ascii\"";

fn node_config(kubelet: &str) -> String {
    format!(
        "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster: {{name: a}}\n  kubelet: {kubelet}\n"
    )
}

fn call(arguments: &str) -> String {
    format!("#!/bin/bash\nset -ex\n/etc/eks/bootstrap.sh prod {arguments}\n")
}

fn with_flags(flags: &str) -> String {
    call(&format!("--kubelet-extra-args \"{flags}\""))
}

#[test]
fn a_call_of_the_bootstrap_script_is_read_however_it_is_spelt() {
    for script in [
        call("--kubelet-extra-args '--max-pods=50 --node-labels=a=b'"),
        call("--kubelet-extra-args=\"--max-pods 50 --node-labels a=b\""),
        call(
            "\\\n  --b64-cluster-ca $CA \\\n  --kubelet-extra-args \"--max-pods=50 \\\n  --node-labels='a=b'\" # --max-pods=9",
        ),
        call(
            "--kubelet-extra-args '--max-pods=9\n  --node-labels=a=c --node-labels=a=b --max_pods=50' >/var/log/x 2>&1",
        ),
        call(
            "--kubelet-extra-args \"--node-ip=$(curl \"a b\" | tr -d ')') --max-pods=50 --node-labels=a=b\"; echo done",
        ),
        call("--use-max-pods false --kubelet-extra-args '--max-pods=50 --node-labels=a=b'").replace('\n', "\r\n"),
        "cd / && sudo -E bash /etc/eks/bootstrap.sh ${NAME} --kubelet-extra-args --max-pods=50\\ --node-labels=a=b 2>x"
            .into(),
        "sh -c \"A=b /etc/eks/bootstrap.sh a --kubelet-extra-args '--max-pods=50 --node-labels=a=b'\"".into(),
        format!(
            "# it's old: {}cat <<-'END' >/etc/motd\n\tdon't\n\tEND\n{}",
            "/etc/eks/bootstrap.sh --max-pods\n",
            with_flags("--max-pods=50 --node-labels=a=b")
        ),
        format!(
            "export USE_MAX_PODS=false\n{}",
            with_flags("--max-pods=50 --node-labels=a=b --kube-reserved-cgroup=/a")
        ),
    ] {
        assert_eq!(summary(&script), "pods=50 a=b", "{script}");
        assert_eq!(read(&script).bootstrap, Some(Bootstrap::AmazonLinux));
    }
    assert_eq!(summary(call("--use-max-pods false")), "pods=110");
    assert_eq!(summary(call("--use-max-pods true")), "");
}

#[test]
fn flags_combine_as_the_kubelet_combines_them() {
    for (flags, expected) in [
        ("--node-labels=a=1,b= --node-labels=c=3", "a=1 b= c=3"),
        (
            "--register-with-taints=a:NoExecute --register-with-taints=b=1:NoSchedule,b=1:NoExecute",
            "b=1:NoSchedule b=1:NoExecute",
        ),
        (
            "--kube-reserved cpu=250m,pid=9 --kube-reserved memory=1Gi",
            "kube.cpu=250m kube.ephemeral-storage=0 kube.memory=1Gi",
        ),
        ("--eviction-hard=memory.available<5%", "evict.ephemeral-storage=0 evict.memory=5%"),
        (
            "--eviction-hard=memory.available<0.5Gi,nodefs.available<100%",
            "evict.ephemeral-storage=0% evict.memory=512Mi",
        ),
        ("--reserved-cpus=0-2,2,8 --eviction-soft=memory.available<1Gi", "cpus=4"),
        ("--max-pods=-1 --node-labels=a=b,c=d/e --register-with-taints=f", "a=b | Malformed pods label taint"),
    ] {
        assert_eq!(summary(with_flags(flags)), expected, "{flags}");
    }
}

#[test]
fn what_is_decided_at_boot_is_left_and_the_rest_is_kept() {
    let all = format!("| Computed {EVERYTHING}");
    let branches =
        format!("if x; then {} else {} fi", with_flags("--max-pods=9 --node-labels=a=1"), with_flags("--max-pods=9"));
    for (script, expected) in [
        (format!("N=9\n{}", with_flags("--max-pods=$N --node-labels=a=b")), "a=b | Computed pods"),
        (with_flags("--max-pods=9 --max-pods=`calculate --for a`"), "| Computed pods"),
        (
            with_flags("--node-labels=a=b,id=$(get x,y=z --max-pods=1),${MORE:-c=d,e=f}"),
            "a=b | Computed label label/id",
        ),
        (with_flags("--register-with-taints=a=$A:NoSchedule,b:NoExecute"), "b=:NoExecute | Computed taint/a"),
        (
            with_flags("--system-reserved=cpu=1,memory=${M}Mi"),
            "system.cpu=1 system.ephemeral-storage=0 | Computed memory",
        ),
        (call("--use-max-pods $USE"), "| Computed pods"),
        (with_flags("$FLAGS"), &all),
        (call("$OPTIONS"), &all),
        (format!("export KUBELET_EXTRA_ARGS=$(fetch)\n{}", call("")), &all),
        ("#include\nhttps://example.com/boot".into(), &all),
        (branches.replace("#!/bin/bash", ""), "pods=9 | Computed label"),
        (format!("echo \"$(jq '.maxPods=9' $F)\" > $F\n{}", call("")), "| Computed pods"),
        (
            format!("cat <<EOF >/etc/profile.d/a.sh\nexport ARGS=--node-labels=a=b\nEOF\n{}", call("")),
            "| Computed label",
        ),
        (node_config("{maxPodsExpression: 'max_pods - 2'}"), "| Computed pods"),
    ] {
        assert_eq!(summary(&script), expected, "{script}");
    }
}

#[test]
fn node_configs_are_merged_in_order_and_flags_win() {
    let first = node_config("{config: {maxPods: 17, kubeReserved: {cpu: 1, memory: 1Gi}}, flags: [--node-labels=a=1]}");
    let second = node_config(
        "{config: {maxPods: 110, kubeReserved: {memory: 2Gi}, registerWithTaints: [{key: t, effect: NoSchedule}]}, \
         flags: [--node-labels, b=2]}",
    );
    let expected = "pods=110 a=1 b=2 t=:NoSchedule kube.cpu=1 kube.memory=2Gi";
    let packed = base64::encode(gzip(&second));
    let in_base64 = format!("{NODEADM_PART}\r\nContent-Transfer-Encoding: base64");
    for text in [
        format!("{first}{second}"),
        mime("B", &[(NODEADM_PART, &first), (SCRIPT_PART, "yum update"), (NODEADM_PART, &second)]),
        mime("B", &[(NODEADM_PART, &first), (NODEADM_PART, &packed)]),
        mime("B", &[(NODEADM_PART, &first), (&in_base64, &base64::encode(&second))]),
        mime("B", &[(NODEADM_PART, &first), (SCRIPT_PART, &format!("cat >/etc/eks/nodeadm.d/a.yaml <<E\n{second}E"))]),
    ] {
        assert_eq!([summary(&text), summary(gzip(&text))], [expected; 2], "{text}");
    }
    let flagged = node_config("{flags: ['--max-pods=9 --register-with-taints=', --kube-reserved=cpu=2]}");
    let expected = "pods=9 b=2 kube.cpu=2 kube.ephemeral-storage=0 kube.memory=0";
    assert_eq!(summary(format!("{flagged}{second}")), expected);
    assert_eq!(summary(node_config("{maxPodsExpression: '58'}")), "usual=58");
    assert_eq!(summary(node_config("{config: {podsPerCore: 4}}")), "per-core=4");
    assert_eq!(summary(node_config("{config: {podsPerCore: 0}}")), "");
    // nodeadm passes over a part of any other type.
    assert_eq!(read(mime("B", &[("Content-Type: text/plain", &first)])).kubelet, Kubelet::default());
}

#[test]
fn a_malformed_part_or_field_spoils_no_other() {
    let good = node_config("{config: {maxPods: 9, evictionHard: {memory.available: lots}}}");
    assert_eq!(summary(&good), "pods=9 | Malformed memory");
    let both = mime("B", &[(NODEADM_PART, &node_config("{[")), (NODEADM_PART, &good)]);
    assert_eq!(summary(good.replace("kind: NodeConfig", "kind: NodeConfigs")), format!("| Malformed {EVERYTHING}"));
    assert_eq!(summary(both), format!("pods=9 | Malformed {EVERYTHING}"));
}

#[test]
fn a_body_needs_no_blank_line_above_it() {
    let config = node_config("{config: {maxPods: 9}}");
    for (header, body) in [
        (NODEADM_PART, config.as_str()),
        (NODEADM_PART, config.trim_start_matches("---\n")),
        ("Content-Type: text/x-shellscript;\r\n charset=us-ascii\r\nX-Note: a", &with_flags("--max-pods=9")),
        (SCRIPT_PART, "/etc/eks/bootstrap.sh a --kubelet-extra-args --max-pods=9"),
        ("Content-Type: text/cloud-config", "runcmd: [/etc/eks/bootstrap.sh a --kubelet-extra-args --max-pods=9]"),
    ] {
        let text = mime("B", &[(header, body)]);
        assert_eq!([summary(&text), summary(text.replace("\r\n\r\n", "\n"))], ["pods=9"; 2], "{text}");
    }
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_malformed() {
    let script = with_flags("--max-pods=9").replace('\n', "\r");
    let wrapped = mime("B", &[(SCRIPT_PART, &script)]);
    for text in [wrapped.replace('\n', "\r"), wrapped, script] {
        assert_eq!(summary(&text), format!("| Malformed {EVERYTHING}"), "{text:?}");
    }
}

#[test]
fn a_managed_groups_script_follows_its_header_at_once_and_takes_edits() {
    let of_eks = "--//\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n#!/bin/bash\nset -ex\nCA=abc\n\
                  /etc/eks/bootstrap.sh a --kubelet-extra-args '--node-labels=a=b --max-pods=17' --b64-cluster-ca $CA \\\n  \
                  --use-max-pods false\n\n--//--";
    for (own, expected) in [
        ("true", "pods=17 a=b"),
        (
            r#"sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --max-pods=99"/' /etc/eks/bootstrap.sh"#,
            "pods=99 a=b",
        ),
        (
            r#"sed -i '/^KUBELET_EXTRA_ARGS=/a KUBELET_EXTRA_ARGS+=" --max-pods=99"' /etc/eks/bootstrap.sh"#,
            "pods=99 a=b",
        ),
        ("sed -i 's/--v=2/--max-pods=99/' /etc/eks/bootstrap.sh", "pods=17 a=b | Computed pods"),
    ] {
        let head = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"";
        assert_eq!(summary(format!("{head}\n\n--//\n{SCRIPT_PART}\n\n{own}\n{of_eks}")), expected, "{own}");
    }
}

#[test]
fn eksctls_files_count_unless_its_script_is_overridden() {
    let with_command = |command| {
        let config = json!({"runcmd": [command], "write_files": [
            {"path": "/etc/eksctl/kubelet-extra.json", "content": r#"{"systemReserved":{"memory":"300Mi"}}"#},
            {"path": "/etc/eksctl/kubelet.env", "content": "CLUSTER_NAME=a\nNODE_LABELS=a=b,c=d\nNODE_TAINTS=t=:NoSchedule\nMAX_PODS=40"},
            {"path": "/var/lib/cloud/scripts/eksctl/bootstrap.al2.sh", "content": with_flags("${KUBELET_EXTRA_ARGS}")},
        ]});
        summary(gzip(format!("#cloud-config\n{config}")))
    };
    let usual = with_command(json!(["/var/lib/cloud/scripts/eksctl/bootstrap.al2.sh"]));
    assert_eq!(usual, "pods=40 a=b c=d t=:NoSchedule system.memory=300Mi | Computed label/node-lifecycle");
    let own = with_flags("--max-pods=9 --node-labels=${NODE_LABELS}");
    assert_eq!(with_command(json!(["/bin/bash", "-c", own])), "pods=9 | Computed label");
}

#[test]
fn cloud_config_is_searched_for_scripts() {
    let packed = base64::encode(gzip(with_flags("--max-pods=9")));
    for config in [
        format!("write_files:\n- {{path: /opt/join, encoding: gz+b64, content: {packed}}}"),
        "runcmd:\n- /etc/eks/bootstrap.sh a --kubelet-extra-args '--max-pods=9'".into(),
        "runcmd:\n- [/etc/eks/bootstrap.sh, a, --kubelet-extra-args, --v=2 --max-pods=9]".into(),
    ] {
        assert_eq!(summary(format!("#cloud-config\n{config}")), "pods=9", "{config}");
        assert_eq!(summary(mime("B", &[("Content-Type: text/cloud-config", &config)])), "pods=9", "{config}");
    }
}

#[test]
fn bottlerockets_settings_are_read_in_any_form_of_toml() {
    let tables = r#"
        [settings.kubernetes]
        "cluster-name" = "a"
        max-pods = 60
        [settings.kubernetes.node-labels]
        "a.io/b" = "c"
        [settings.kubernetes.node-taints]
        one = ":NoSchedule"
        two = ["x:NoSchedule", "x:NoExecute"]
        [settings.kubernetes.kube-reserved]
        memory = "1Gi"
        [settings.kubernetes.eviction-hard]
        "memory.available" = "15%"
    "#;
    let expected = "pods=60 a.io/b=c one=:NoSchedule two=x:NoSchedule two=x:NoExecute kube.memory=1Gi \
                    evict.ephemeral-storage=0 evict.memory=15%";
    assert_eq!((summary(tables).as_str(), read(tables).bootstrap), (expected, Some(Bootstrap::Bottlerocket)));
    assert_eq!(summary("settings.kubernetes = {max-pods = 9, node-labels = {a = 'b'}}"), "pods=9 a=b");
    assert_eq!(summary("[settings.kubernetes]\nmax-pods = "), format!("| Malformed {EVERYTHING}"));
}

#[test]
fn windows_takes_its_flags_in_one_argument() {
    let script = |argument| {
        format!("<powershell>\r\n& $Script -EKSClusterName a -KubeletExtraArgs {argument} 3>&1\r\n</powershell>")
    };
    let literal = script("\"--node-labels=a=b,id=$Id --register-with-taints=os=windows:NoSchedule\"");
    assert_eq!(summary(&literal), "a=b os=windows:NoSchedule | Computed label/id");
    assert_eq!(read(literal).bootstrap, Some(Bootstrap::Windows));
    assert_eq!(summary(script("$Flags")), format!("| Computed {EVERYTHING}"));
}

#[test]
fn user_data_that_says_nothing_of_the_kubelet_is_as_good_as_none() {
    for text in
        ["", "secret", "#!/bin/sh\necho \"it's $HOME\" | ./bootstrap.sh", "#cloud-config\npackages: [jq]", "{\"a\": 1}"]
    {
        assert_eq!(read(text), UserData::default(), "{text}");
    }
}

#[test]
fn size_and_nesting_are_capped() {
    let too_large = format!("| TooLarge {EVERYTHING}");
    let padded = |bytes| gzip(with_flags("--max-pods=9") + &"\n".repeat(bytes));
    assert_eq!([summary(padded(MOST_BYTES / 16)), summary(padded(4 * MOST_BYTES))], ["pods=9", &too_large]);
    let nested = |layers| (0..layers).fold(with_flags("--max-pods=9").into_bytes(), |inner, _| gzip(inner));
    assert_eq!([summary(nested(MOST_DEPTH)), summary(nested(MOST_DEPTH + 1))], ["pods=9", &too_large]);

    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let parts = (0..200)
        .fold(String::new(), |inner, n| format!("Content-Type: multipart/mixed; boundary={n}x\n\n--{n}x\n{inner}"));
    for text in
        [node_config(&deep), format!("settings.a = {deep}"), format!("settings{} = 1", ".a".repeat(5000)), parts]
    {
        assert_eq!(summary(text), format!("| Malformed {EVERYTHING}"));
    }
}

/// One of each form, with a secret beside the settings.
fn samples() -> Vec<String> {
    let script = format!(
        "TOKEN=s3cr3t\ncat <<E\ns3cr3t\nE\n{}",
        call("--ca 's3cr3t' --kubelet-extra-args \"--max-pods=$N --node-labels=a=b\"")
    );
    let config = node_config("{flags: [--node-labels=a=b], config: {maxPods: 9}}\n  containerd: {config: s3cr3t}");
    vec![
        mime("B", &[(SCRIPT_PART, &script), (NODEADM_PART, &config)]),
        format!("#cloud-config\n{}", json!({"runcmd": [["sh", "-c", script]], "password": "s3cr3t"})),
        "[settings.kubernetes]\nbootstrap-token = \"s3cr3t\"\n[settings.kubernetes.node-labels]\na = \"b\"".into(),
        "<powershell>\n$Key = 's3cr3t'\n& $Script -KubeletExtraArgs '--node-labels=a=b'\n</powershell>".into(),
        script,
        config,
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_lets_no_secret_through(
        sample in prop::sample::select(samples()),
        at: prop::sample::Index,
        lost in 0..4_usize,
        noise in r#"[ \n\\'"$`(){}<>#;:,=é\[\]-]{0,3}"#,
    ) {
        let at = at.index(sample.len());
        let damaged = [&sample[..at], &noise, sample.get(at + lost..).unwrap_or_default()].concat();
        let kept = format!("{:?}", read(damaged));
        prop_assert!(!kept.contains("s3cr3t"), "{kept}");
    }

    #[test]
    fn text_that_names_no_setting_declares_nothing(
        opening in r"(#!|#cloud-config\n|Content-Type: |\[settings\]|<powershell>|/etc/eks/bootstrap\.sh )?",
        text in r#"([ \n\\'"$`(){}<>#;&|=é-]|<<|\$\(|(if|then|else|fi|case|esac|do|done|sed|tee|s/a/) |[a-c1-2]){0,40}|\PC*"#,
    ) {
        prop_assert_eq!(read(opening + &text).kubelet, Kubelet::default());
    }

    #[test]
    fn settings_survive_any_wrapping(
        pods in 1..1000_u32,
        label in "[a-z]{1,5}=[a-z0-9]{0,5}",
        quote in "['\"]",
        equals in "[= ]",
        space in r"( | \\\n {0,4})",
        layers in prop::collection::vec(0..3, 0..4),
    ) {
        let flags = format!("--max-pods{equals}{pods} --node-labels{equals}{label}");
        let script = call(&format!("--dns-cluster-ip $IP{space}--kubelet-extra-args{equals}{quote}{flags}{quote}"));
        let wrapped = layers.iter().fold(script.into_bytes(), |inner, layer| match layer {
            0 => gzip(inner),
            1 => base64::encode(inner).into_bytes(),
            _ => mime("B", &[("Content-Transfer-Encoding: base64", &base64::encode(inner))]).into_bytes(),
        });
        prop_assert_eq!(summary(wrapped), format!("pods={pods} {label}"));
    }
}

#[test]
fn a_jinja_template_is_read_as_far_as_it_is_written_out() {
    let config = |flags| {
        format!("## template: jinja\n#cloud-config\nruncmd:\n- /etc/eks/bootstrap.sh a --kubelet-extra-args '{flags}'")
    };
    assert_eq!(
        summary(config("--max-pods=41 --node-labels=a=b,zone={{ v1.zone }}")),
        "pods=41 a=b | Computed label/zone"
    );
    assert_eq!(summary(config("{% if x %}--max-pods=41{% endif %}")), "| Computed pods");
}

#[test]
fn what_other_tools_write_is_named_as_unread() {
    for (text, expected) in [
        ("#!/bin/sh\nk3s agent --node-label a=b --node-taint a=b:NoSchedule", "| Computed label taint"),
        ("machine:\n  nodeLabels: {a: b}", "| Computed label"),
        ("#!/bin/sh\nsysctl -w vm.nr_hugepages=64", "| Computed hugepages-2Mi"),
        (r#"{"ignition": {"version": "3.4.0"}}"#, &format!("| OtherFormat {EVERYTHING}")),
        ("#cloud-config-archive\n- content: x", &format!("| OtherFormat {EVERYTHING}")),
    ] {
        assert_eq!(summary(text), expected, "{text}");
    }
}

#[test]
fn a_little_text_that_would_make_much_is_not_read() {
    let deep: String = (0..400).map(|n| format!("k{n}{}=1\n", ".a".repeat(70))).collect();
    assert_eq!(summary(format!("[settings.kubernetes]\n{deep}")), format!("| TooLarge {EVERYTHING}"));
    let labels: String = (0..2000).map(|n| format!("k{n}=$v,")).collect();
    assert_eq!(
        summary(format!("/etc/eks/bootstrap.sh a --kubelet-extra-args '--node-labels={labels}'")),
        "| TooLarge label"
    );
}
