//! Tokens, where they may go, and the built-in provider's settings.

use serde_json::json;
use tempfile::NamedTempFile;

use super::{assert_check_fails, check, config_with, pool_of};
use crate::{
    fakes::{
        Backend, Fake,
        azure::{
            FakeAzure, RESOURCE_GROUP, SUBSCRIPTION,
            identity::{Authority, CLIENT, CLIENT_SECRET, HUSH, TENANT},
        },
    },
    support::{Server, real},
};

fn with(mut env: Vec<(String, String)>, more: &[(&str, &str)]) -> Vec<(String, String)> {
    env.extend(more.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    env
}

fn saved(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// Makes every kind of call with all logging on.
async fn assert_scales_and_logs_no_secret(azure: &FakeAzure, env: Vec<(String, String)>) {
    let server = Server::start(&config_with(azure, json!({})), &with(env, &[("RUST_LOG", "trace")])).await;
    server.increase("pool", 1).await.unwrap();
    let ids = server.running("pool", 1).await;
    server.delete("pool", [real(&ids[0])]).await.unwrap();
    server.written("pool").await;
    server.until_logged(r#""asked":"delete"#).await;
    assert_eq!(server.log().lines().find(|line| line.contains(HUSH)), None);
}

#[tokio::test]
async fn a_user_assigned_managed_identity_works_and_is_not_logged() {
    let azure = pool_of(0).await;
    assert_scales_and_logs_no_secret(&azure, with(azure.env(), &[("ARM_USER_ASSIGNED_IDENTITY_ID", CLIENT)])).await;
}

#[tokio::test]
async fn workload_identity_works_in_china_and_is_not_logged() {
    let (azure, authority) = (pool_of(0).await, Authority::start().await);
    azure.arm().audience = "https://management.chinacloudapi.cn";
    let file = authority.federated_token_file();
    let injected = [("AZURE_TENANT_ID", TENANT), ("AZURE_CLIENT_ID", CLIENT), ("AZURE_FEDERATED_TOKEN_FILE", &file)];
    let env = with(with(authority.env(), &injected), &[("ARM_CLOUD", "AzureChinaCloud")]);
    assert_scales_and_logs_no_secret(&azure, env).await;
}

#[tokio::test]
async fn a_client_secret_works_for_the_us_government_and_is_not_logged() {
    let (azure, authority) = (pool_of(0).await, Authority::start().await);
    azure.arm().audience = "https://management.usgovcloudapi.net";
    let secret = [("ARM_TENANT_ID", TENANT), ("ARM_CLIENT_ID", CLIENT), ("ARM_CLIENT_SECRET", CLIENT_SECRET)];
    let env = with(with(authority.env(), &secret), &[("ARM_CLOUD", "AzureUSGovernmentCloud")]);
    assert_scales_and_logs_no_secret(&azure, env).await;
}

#[tokio::test]
async fn azure_json_gives_what_the_entry_and_the_variables_do_not() {
    let (azure, authority) = (pool_of(0).await, Authority::start().await);
    let settings = json!({
        "subscriptionId": SUBSCRIPTION, "resourceGroup": "overridden", "vmType": "VMSS", "routeTableName": "routes",
        "tenantId": TENANT, "aadClientId": CLIENT, "aadClientSecret": CLIENT_SECRET,
    });
    let file = saved(&format!("\u{feff}// from Notepad\n{settings:#}").replace('\n', "\r\n"));
    let config =
        config_with(&azure, json!({"cloudConfig": file.path(), "subscriptionId": null, "resourceGroup": null}));
    let env = with(authority.env(), &[("ARM_RESOURCE_GROUP", RESOURCE_GROUP)]);
    let (passed, report) = check(&config, &env).await;
    assert!(passed && report.contains("pool"), "{report}");

    let report = assert_check_fails(&config, &with(env, &[("ARM_CLIENT_SECRET", "hush-wrong")]), "AADSTS7000215").await;
    assert!(!report.contains(HUSH), "{report}");
}

#[tokio::test]
async fn what_is_not_supported_is_refused_by_name_and_line() {
    let azure = pool_of(0).await;
    for (setting, says) in [
        (r#""aadClientCertPath": "/hush.pfx""#, "aadClientCertPath: client certificates are not supported"),
        (r#""vmType": "standard""#, "vmType: availability sets are not supported"),
        (r#""cloud": "AzureStackCloud""#, "Azure Stack is not supported"),
        (r#""resourceManagerEndpoint": "https://stack.invalid""#, "Azure Stack"),
        (r#""aadClientSecret": "hush" "tenantId": "t""#, "not valid JSON"),
    ] {
        let file = saved(&format!("{{\n{setting}\n}}"));
        let report = assert_check_fails(&config_with(&azure, json!({"cloudConfig": file.path()})), &[], says).await;
        assert!(report.contains(&format!("{}: line 2", file.path().display())) && !report.contains(HUSH), "{report}");
    }
    let config = config_with(&azure, json!({}));
    let stack = with(azure.env(), &[("AZURE_ENVIRONMENT_FILEPATH", "/stack.json")]);
    assert_check_fails(&config, &stack, "Azure Stack").await;
    assert_check_fails(&config, &[], "no Azure credentials").await;
    assert_check_fails(&config_with(&azure, json!({"nodes": []})), &azure.env(), "no groups are selected").await;
    assert_eq!(azure.listener().calls(), [].into());
}

#[tokio::test]
async fn the_token_follows_no_link_to_another_origin() {
    let (azure, elsewhere) = (pool_of(2).await, pool_of(2).await);
    azure.arm().link_origin = elsewhere.listener().url.clone();
    let server = Server::on(&azure).await;
    server.increase("pool", 1).await.unwrap();
    server.until_logged("ForeignLink").await;
    server.running("pool", 3).await;

    azure.arm().page_size = 1;
    assert_check_fails(&config_with(&azure, json!({})), &azure.env(), "ForeignLink").await;
    assert_eq!(elsewhere.listener().calls(), [].into());
}

#[tokio::test]
async fn an_empty_azure_json_is_named() {
    let (azure, file) = (pool_of(0).await, saved(""));
    let config = config_with(&azure, json!({"cloudConfig": file.path(), "subscriptionId": null}));
    assert_check_fails(&config, &azure.env(), &format!("{} is empty", file.path().display())).await;
}
