//! Listening sockets, for both the gRPC and the admin server.

use std::{
    collections::VecDeque,
    fmt,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

use anyhow::Context;
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

/// How long a peer may take over what it owes: a handshake, its first words, or the answer to a ping.
pub const MAX_SILENCE: Duration = Duration::from_secs(10);

/// `HOST:PORT`, or `:PORT` for every address.
#[derive(Debug, Clone)]
pub struct ListenAddress {
    text: String,
    /// The first that can be bound is used.
    candidates: Vec<SocketAddr>,
}

impl FromStr for ListenAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut candidates: Vec<SocketAddr>;
        if let Some(Ok(port)) = text.strip_prefix(':').map(str::parse) {
            candidates = vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        } else {
            let resolved =
                text.to_socket_addrs().map_err(|error| anyhow::anyhow!("{error}; expected HOST:PORT or :PORT"));
            candidates = resolved?.collect();
            candidates.sort_by_key(SocketAddr::is_ipv6);
        }
        Ok(Self { text: text.to_owned(), candidates })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl ListenAddress {
    pub fn is_loopback(&self) -> bool {
        self.candidates.iter().all(|address| address.ip().to_canonical().is_loopback())
    }

    pub async fn bind(&self) -> anyhow::Result<TcpListener> {
        TcpListener::bind(self.candidates.as_slice()).await.with_context(|| format!("cannot listen on {self}"))
    }
}

/// The next connection. Errors pass, such as running out of file descriptors, so they are waited out.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await.and_then(|(stream, peer)| stream.set_nodelay(true).map(|()| (stream, peer))) {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// A bounded set of tasks in which a newcomer displaces the oldest, so that peers who stall cannot lock others out.
pub struct Newest {
    limit: usize,
    tasks: VecDeque<AbortOnDropHandle<()>>,
}

impl Newest {
    pub fn new(limit: usize) -> Self {
        Self { limit, tasks: VecDeque::new() }
    }

    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.retain(|task| !task.is_finished());
        if self.tasks.len() >= self.limit {
            self.tasks.pop_front();
        }
        self.tasks.push_back(AbortOnDropHandle::new(tokio::spawn(task)));
    }
}
