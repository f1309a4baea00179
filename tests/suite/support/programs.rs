//! Outside programs, for the tests that a plain `cargo test` ignores.

use std::{env, iter::repeat_with, net::TcpListener, process::Stdio};

use tokio::{io::AsyncWriteExt, process::Command};

/// A program from `PATH`, with none of the user's settings. A missing one fails the test.
pub fn program(name: &str) -> Command {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|candidate| candidate.is_file());
    let mut command =
        Command::new(found.unwrap_or_else(|| panic!("{name} is not on PATH; .ci/with-tools provides it")));
    command
        .env_clear()
        .env("PATH", path)
        .env("HOME", env!("CARGO_TARGET_TMPDIR"))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// What the command prints when given `input`: its output if it succeeds, and its complaint if not.
pub async fn output_of(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A program may exit without reading.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

/// Below the range from which the kernel picks, or any connection could take it before the program does.
pub fn free_port() -> u16 {
    repeat_with(|| fastrand::u16(10_000..32_768)).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn repository_file(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}
