//! Sockets, and who may write.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::UnixStream};
use tonic::Code;

use super::sim;
use crate::support::{Authority, Client, Pki, Server, free_port, proto, real, run};

fn socket_in(folder: &tempfile::TempDir, name: &str) -> String {
    format!("unix:{}", folder.path().join(name).display())
}

#[tokio::test]
async fn one_server_answers_on_a_socket_and_on_loopback() {
    let folder = tempfile::tempdir().unwrap();
    let (socket, port) = (socket_in(&folder, "grpc"), format!("127.0.0.1:{}", free_port()));
    let start =
        async || Server::spawn(None, &["--demo", "--listen", &socket, "--listen", &port], &[]).await.ready().await;
    let server = start().await;
    server.increase("general", 1).await.unwrap();
    assert_eq!(Client::plaintext(&port).target("general").await, 3);
    assert!(server.event("general", "request", "").await["caller"].as_str().unwrap().contains(&socket));
    assert!(run(&["groups", "--server", &socket.replace(':', "://")]).await.ok);
    assert_eq!(fs::metadata(folder.path().join("grpc")).unwrap().permissions().mode() & 0o777, 0o660);

    let second = run(&["serve", "--demo", "--listen", &socket]).await;
    assert!(!second.ok && second.stderr.contains("another server is using it"), "{second:?}");
    assert!(server.command(&["groups"]).await.ok);

    // A kill leaves the file behind, and a proper stop does not.
    server.kill().await;
    let mut server = start().await;
    server.terminate();
    assert!(server.exited().await.success() && !folder.path().join("grpc").exists());
}

#[tokio::test]
async fn a_bad_address_or_writer_is_refused_with_the_cause() {
    let (folder, pki) = (tempfile::tempdir().unwrap(), Pki::new(&Authority::new("ours")));
    fs::write(folder.path().join("notes"), "keep me").unwrap();
    let [notes, nowhere, free] = ["notes", "no/such/folder", "free"].map(|name| socket_in(&folder, name));
    let cases: [(&[&str], &str); 7] = [
        (&["--listen", &notes], "not a socket"),
        (&["--listen", &nowhere], "cannot listen on unix:"),
        (&["--listen", "unix:"], "the path is missing"),
        (&["--listen", &free, "--listen", ":0"], "is not loopback"),
        (&["--tls-writer", "autoscaler"], "--tls-cert"),
        (&[&pki.server_flags()[..], &["--tls-writer", &free]].concat(), "not one of the addresses"),
        (&[&pki.server_flags()[..], &["--tls-writer", ""]].concat(), "--writer"),
    ];
    for (args, cause) in cases {
        let ran = run(&[&["serve", "--demo", "--admin-listen=127.0.0.1:0"], args].concat()).await;
        assert!(!ran.ok && ran.stderr.contains(cause), "{args:?}: {ran:?}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "keep me");
}

#[tokio::test]
async fn only_named_writers_change_anything() {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new("ours"));
    let (pki, port) = (Pki::new(&authority), format!("127.0.0.1:{}", free_port()));
    let [trusted, public] = ["trusted", "public"].map(|name| socket_in(&folder, name));
    let listeners = ["--listen", &trusted, "--listen", &public, "--listen", &port];
    let writers = ["--tls-writer", "autoscaler", "--tls-writer", "ops.example.com", "--tls-writer", &trusted];
    let config = sim(json!([{"name": "a", "max": 9, "size": 1}])).to_string();
    let server = Server::spawn(Some(&config), &[&pki.server_flags()[..], &listeners, &writers].concat(), &[]).await;
    let server = server.ready().await;
    let machine = &server.running("a", 1).await[0];

    let named = |common_name, host| authority.named_client(&port, common_name, host);
    for reader in [named("viewer", "autoscaler.example.com"), named("Autoscaler", "viewer"), Client::plaintext(&public)]
    {
        for refused in
            [reader.increase("a", 1).await, reader.decrease("a", -1).await, reader.delete("a", [real(machine)]).await]
        {
            let status = refused.unwrap_err();
            assert!(status.code() == Code::PermissionDenied && status.message().contains("--writer"), "{status}");
        }
        assert_eq!(reader.group_for(real(machine)).await.as_deref(), Some("a"));
        reader.rpc().refresh(proto::RefreshRequest {}).await.unwrap();
    }
    let release = run(&["release", "a", "--server", &public]).await;
    assert!(!release.ok && release.stderr.contains("may only read"), "{release:?}");
    server.event("a", "request", "viewer at 127.0.0.1").await;
    assert_eq!((server.target("a").await, &server.json(&["nodes", "a"]).await[0]["node"]), (1, &json!(null)));
    assert!(!server.command(&["events"]).await.stdout.contains("took-over"));

    for writer in [named("autoscaler", "anything"), named("anyone", "OPS.example.com"), Client::clone(&server)] {
        writer.increase("a", 1).await.unwrap();
    }
    named("autoscaler", "anything").joins(real(machine)).await.unwrap();
    assert_eq!((server.target("a").await, &server.json(&["nodes", "a"]).await[0]["node"]), (4, &json!("node")));
    assert!(server.command(&["release", "a"]).await.ok);
}

#[tokio::test]
async fn with_no_tls_a_socket_can_be_the_only_writer() {
    let (folder, port) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    let (socket, config) = (socket_in(&folder, "grpc.sock"), sim(json!([{"name": "a", "max": 9}])).to_string());
    let args = ["--listen", &socket, "--writer", &socket, "--listen", &port];
    let server = Server::spawn(Some(&config), &args, &[]).await.ready().await;
    server.increase("a", 1).await.unwrap();
    let probe = Client::plaintext(&port);
    let refusal = probe.increase("a", 1).await.unwrap_err();
    assert!(refusal.code() == Code::PermissionDenied && refusal.message().contains(&socket), "{refusal}");
    assert_eq!(probe.target("a").await, 1);
}

#[tokio::test]
async fn a_call_whose_authority_is_the_sockets_path_is_logged_with_the_way_to_mend_it() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::spawn(None, &["--demo", "--listen", &socket_in(&folder, "grpc")], &[]).await.ready().await;
    // The preface, empty settings, and the headers of `POST http://run%2Fgrpc/`.
    let call =
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x0f\x01\x04\0\0\0\x01\x83\x86\x84\x01\x0arun%2Fgrpc";
    let mut client = UnixStream::connect(folder.path().join("grpc")).await.unwrap();
    client.write_all(call).await.unwrap();
    server.until_logged("grpc.default_authority").await;
}
