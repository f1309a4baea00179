//! Who may reach the gRPC port.

use serde_json::Value;
use tokio::{io::AsyncReadExt, net::TcpStream};

use crate::support::{Authority, Client, Pki, Server, proto, run, until};

const EXPIRY: &str = "outrigger_tls_certificate_expiry_timestamp_seconds";
const YEAR_2100: f64 = 4_102_444_800.0;

async fn demo(flags: &[&str]) -> Server {
    Server::spawn(None, &[&["--demo"], flags].concat(), &[]).await.ready().await
}

async fn is_served(client: &Client) -> bool {
    client.rpc().refresh(proto::RefreshRequest {}).await.is_ok()
}

#[tokio::test]
async fn only_clients_with_a_certificate_from_the_authority_are_served() {
    let (ours, other) = (Authority::new("ours"), Authority::new("other"));
    let pki = Pki::new(&ours);
    let server = demo(&pki.server_flags()).await;
    assert!(!is_served(&Client::plaintext(&server.address)).await);
    assert!(!is_served(&ours.client(&server.address, None)).await);
    assert!(!is_served(&ours.client(&server.address, Some(&other))).await);
    assert!(is_served(&ours.client(&server.address, Some(&ours))).await);
    let refused = async || server.metric("outrigger_connections_refused_total", &["handshake"]).await;
    until("three refusals are counted", async || refused().await >= Some(3.0)).await;
}

#[tokio::test]
async fn new_files_are_taken_up_without_a_restart_and_bad_ones_are_not() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let pki = Pki::new(&old);
    let server = demo(&pki.server_flags()).await;
    let connected = old.client(&server.address, Some(&old));
    assert!(is_served(&connected).await);

    pki.replace((new.issue(2101).0, new.issue(2101).1), &new.pem());
    server.until_logged("does not go with").await;
    assert!(is_served(&old.client(&server.address, Some(&old))).await);
    assert_eq!(server.metric(EXPIRY, &[]).await, Some(YEAR_2100));

    pki.replace(new.issue(2101), &new.pem());
    until("the expiry moves", async || server.metric(EXPIRY, &[]).await > Some(YEAR_2100)).await;
    assert!(is_served(&new.client(&server.address, Some(&new))).await);
    assert!(!is_served(&new.client(&server.address, Some(&old))).await);
    assert!(is_served(&connected).await);
}

#[tokio::test]
async fn stalled_handshakes_block_nobody() {
    let authority = Authority::new("ours");
    let pki = Pki::new(&authority);
    let server = demo(&pki.server_flags()).await;
    let mut stalled = Vec::new();
    for _ in 0..300 {
        stalled.push(TcpStream::connect(&server.address).await.unwrap());
    }
    assert!(is_served(&authority.client(&server.address, Some(&authority))).await);
    // It was served while the newest of them was still open, not after they timed out.
    assert!(stalled[299].try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
}

#[tokio::test]
async fn connections_beyond_the_limit_are_closed_at_once() {
    let server = demo(&[]).await;
    let mut open = Vec::new();
    for _ in 0..256 {
        open.push(TcpStream::connect(&server.address).await.unwrap());
    }
    assert_eq!(TcpStream::connect(&server.address).await.unwrap().read(&mut [0]).await.unwrap(), 0);
    server.until_logged("the limit of 256 connections").await;
    drop(open);
    until("there is room again", async || is_served(&Client::plaintext(&server.address)).await).await;
}

#[tokio::test]
async fn upstreams_flag_names_work_and_so_do_the_probing_commands() {
    let pki = Pki::new(&Authority::new("ours"));
    let server =
        demo(&["--address=localhost:0", "--cert", &pki.cert, "--key-cert", &pki.key, "--ca-cert", &pki.ca]).await;
    let probe = ["groups", "-o", "json", "--server", &server.address];
    let ran = run(&[&probe[..], &["--tls-cert", &pki.cert, "--tls-key", &pki.key, "--tls-ca", &pki.ca]].concat()).await;
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()[0]["id"], "database", "{ran:?}");
    let ran = run(&probe).await;
    assert!(!ran.ok && ran.stderr.contains("--tls"), "{ran:?}");
}

#[tokio::test]
async fn plaintext_beyond_loopback_and_unusable_files_stop_start_up() {
    let authority = Authority::new("ours");
    let (pki, expired) = (Pki::new(&authority), Pki::new(&authority));
    expired.replace(authority.issue(2020), &authority.pem());
    let cases: [(&[&str], &str); 6] = [
        (&["--listen", ":0"], "--allow-plaintext"),
        (&["--listen", "0.0.0.0:0"], "--allow-plaintext"),
        (&["--tls-cert", &pki.cert, "--tls-key", &pki.key], "--tls-client-ca"),
        (&["--tls-cert", &pki.cert, "--tls-key", &pki.cert, "--tls-client-ca", &pki.ca], "no unencrypted private key"),
        (&["--tls-cert", &pki.cert, "--tls-key", &pki.key, "--tls-client-ca", &pki.key], "no certificate"),
        (&expired.server_flags(), "expired"),
    ];
    for (flags, cause) in cases {
        let ran = run(&[&["serve", "--demo"], flags].concat()).await;
        assert!(!ran.ok && ran.stderr.contains(cause) && !ran.stderr.contains("BEGIN"), "{ran:?}");
    }
}
