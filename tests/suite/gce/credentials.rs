//! Tokens, and keeping them and kube-env's secrets out of sight.

use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{net::unix::pipe, process::Command, time::timeout};

use super::{check, config, file, pool, serve};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        gce::{FakeGce, Fault, Identity, PROJECT, SECRET, TOKEN_BODY, Trouble, kube_env, template},
    },
    support::{PATIENCE, Server, eventually, until},
};

pub fn key(email: &str) -> Value {
    let pem = KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap().serialize_pem();
    json!({"type": "service_account", "project_id": PROJECT, "client_email": email, "private_key_id": "1", "private_key": pem})
}

fn token_url_config(gce: &FakeGce) -> NamedTempFile {
    let url = &gce.listener().url;
    file(&format!("[global]\ntoken-url = {url}/token-url?key={SECRET}\ntoken-body = {TOKEN_BODY:?}\n"))
}

fn entry_with(gce: &FakeGce, key: &str, file: &NamedTempFile) -> Value {
    let mut entry = gce.entry();
    entry[key] = json!(file.path());
    entry
}

#[tokio::test]
async fn the_metadata_server_is_asked_again_after_it_refuses_and_not_once_it_has_answered() {
    let (gce, id) = pool(1).await;
    gce.inject(Fault::once("/token", Trouble::Forbidden));
    let server = Server::on(&gce).await;
    server.until_logged("no access token").await;
    server.increase(&id, 1).await.unwrap();
    server.running(&id, 2).await;
    assert_eq!(gce.calls("metadata"), 2);
}

#[tokio::test]
async fn a_key_file_needs_no_metadata_server_and_can_be_replaced() {
    let (gce, id) = pool(1).await;
    gce.world().identity = Identity::Key("old@example.com".into());
    let key_file = file(&format!("\u{feff}{:#}", key("old@example.com")).replace('\n', "\r\n"));
    let mut env = gce.env();
    env.push(("GOOGLE_APPLICATION_CREDENTIALS".into(), key_file.path().display().to_string()));
    let server = Server::start(&config(&gce, gce.entry()), &env).await;
    server.running(&id, 1).await;

    std::fs::write(&key_file, key("new@example.com").to_string()).unwrap();
    gce.world().identity = Identity::Key("new@example.com".into());
    gce.mig("pool").add_running("pool-later");
    server.running(&id, 2).await;
    assert_eq!(gce.calls("metadata"), 0);
}

#[tokio::test]
async fn a_key_file_that_never_answers_stops_nothing_else() {
    let (gce, _) = pool(1).await;
    gce.world().identity = Identity::Key("old@example.com".into());
    let key_file = file(&key("old@example.com").to_string());
    let server = serve(&gce, entry_with(&gce, "credentialsFile", &key_file)).await;
    let fifo = key_file.path().with_extension("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().await.unwrap().success());
    std::fs::rename(fifo, &key_file).unwrap();

    // A key that is refused is read again. A pipe cannot be opened in this way until it has a reader.
    gce.world().identity = Identity::Key("new@example.com".into());
    let _silent =
        eventually("the server reads it", async || pipe::OpenOptions::new().open_sender(&key_file).ok()).await;
    assert_eq!(timeout(PATIENCE, server.admin_get("/healthz")).await.unwrap().0, 200);
}

#[tokio::test]
async fn another_providers_token_is_traded_by_federation() {
    let (gce, id) = pool(1).await;
    gce.world().identity = Identity::Federated;
    let token = file(SECRET);
    let account = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1234/locations/global/workloadIdentityPools/p/providers/k8s",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/sts", gce.listener().url),
        "credential_source": {"file": token.path()},
    });
    let account = file(&account.to_string());
    serve(&gce, entry_with(&gce, "credentialsFile", &account)).await.running(&id, 1).await;
    assert_eq!((gce.calls("sts"), gce.calls("metadata")), (1, 0));
}

#[tokio::test]
async fn a_token_from_token_url_is_kept_until_it_is_about_to_expire() {
    let (gce, id) = pool(1).await;
    gce.world().identity = Identity::TokenUrl(30);
    let ini = token_url_config(&gce);
    let server = serve(&gce, entry_with(&gce, "cloudConfig", &ini)).await;
    until("short-lived tokens are renewed", async || gce.calls("token-url") > 2).await;

    gce.world().identity = Identity::TokenUrl(3600);
    let trades = gce.calls("token-url");
    server.increase(&id, 1).await.unwrap();
    server.running(&id, 2).await;
    assert!(gce.calls("token-url") <= trades + 1);
}

#[tokio::test]
async fn a_damaged_key_file_is_refused_without_being_quoted() {
    let (gce, _) = pool(0).await;
    let mut escaped_twice = key("a@example.com");
    escaped_twice["private_key"] =
        json!(format!("-----BEGIN PRIVATE KEY-----\\n{SECRET}\\n-----END PRIVATE KEY-----\\n"));
    for (text, cause) in [
        (escaped_twice.to_string(), "private_key is not"),
        (format!("{{\n{SECRET}"), "line 2 is not JSON"),
        (json!({"type": SECRET}).to_string(), "type is not"),
        (json!({"type": "service_account"}).to_string(), "client_email is missing"),
        (json!({"type": "external_account", "credential_source": SECRET}).to_string(), "missing or malformed"),
    ] {
        let (passed, output) = check(&gce, entry_with(&gce, "credentialsFile", &file(&text))).await;
        assert!(!passed && output.contains(cause) && !output.contains(SECRET), "{output}");
    }
}

#[tokio::test]
async fn no_secret_reaches_a_log_an_error_or_a_debug_text() {
    let (gce, id) = pool(1).await;
    let kube_envs = [
        format!("KUBE_PROXY_TOKEN: '{SECRET}\nA: b"),
        format!("TPM_BOOTSTRAP_KEY: *{SECRET}"),
        format!("NODE_LABELS: a=b,\n  {SECRET}"),
        format!("NODE_TAINTS: [{SECRET}]"),
        SECRET.into(),
        kube_env(&format!("os={SECRET}")),
        kube_env(&format!("{SECRET};arch={SECRET};kube_reserved=cpu={SECRET};node_labels=a=b\n  {SECRET}")),
    ];
    let misshapen = json!({"machineType": "e2-medium", "metadata": {"items": SECRET}});
    for (n, properties) in kube_envs.iter().map(|text| template("e2-medium", 100, text)).chain([misshapen]).enumerate()
    {
        gce.world().add(&GroupSpec::new(&format!("bad-{n}")));
        gce.set_template(&format!("bad-{n}"), properties);
    }
    let ini = token_url_config(&gce);
    let entry = entry_with(&gce, "cloudConfig", &ini);
    let env = [gce.env(), vec![("RUST_LOG".into(), "trace".into())]].concat();
    let server = Server::spawn(Some(&config(&gce, entry.clone()).to_string()), &[], &env).await;
    server.until_logged("token-url gave no token").await;
    gce.world().identity = Identity::TokenUrl(3600);
    let server = server.ready().await;
    server.increase(&id, 1).await.unwrap();
    server.running(&id, 2).await;

    let mut shown = vec![check(&gce, entry).await.1, server.admin_get("/metrics").await.1];
    for group in server.groups().await {
        shown.push(format!("{group:?} {:?}", server.template(&group.id).await));
    }
    shown.push(server.log());
    let shown = shown.join("\n");
    assert!(shown.contains("entry 2 of NODE_LABELS"));
    assert_eq!(shown.lines().find(|line| line.contains(SECRET)), None);
}
