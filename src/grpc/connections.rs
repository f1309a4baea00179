//! Accepts connections up to a limit, and shakes hands where that holds nobody else up.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, stream};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::timeout,
};
use tokio_rustls::server::TlsStream;
use tokio_util::{either::Either, task::AbortOnDropHandle};
use tonic::transport::server::Connected;
use tracing::warn;

use super::Tls;
use crate::net::{self, Newest};

/// An autoscaler uses one.
const MAX_CONNECTIONS: usize = 256;

/// Counted apart, so that peers with no certificate cannot use up the connections.
const MAX_HANDSHAKES: usize = 128;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Connections {
    tls: Option<Arc<Tls>>,
    slots: Arc<Semaphore>,
    refused: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Connections {
    pub fn new(tls: Option<Arc<Tls>>, registry: &mut Registry) -> Self {
        let refused = Family::default();
        registry.register("connections_refused", "gRPC connections that were closed unserved", refused.clone());
        Self { tls, slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)), refused }
    }

    pub fn accept_from(self, listener: TcpListener) -> impl Stream<Item = Result<Connection, Infallible>> {
        let (admitted, mut queue) = mpsc::unbounded_channel();
        let this = Arc::new(self);
        let acceptor = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut handshakes = Newest::new(MAX_HANDSHAKES);
            loop {
                let (stream, peer) = net::accept(&listener).await;
                let Some(tls) = &this.tls else {
                    this.admit(Either::Left(stream), peer, &admitted);
                    continue;
                };
                let (handshake, this, admitted) = (tls.acceptor().accept(stream), this.clone(), admitted.clone());
                handshakes.spawn(async move {
                    match timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or_else(|late| Err(late.into())) {
                        Ok(stream) => this.admit(Either::Right(Box::new(stream)), peer, &admitted),
                        Err(error) => this.refuse("handshake", peer, &format!("the TLS handshake failed: {error}")),
                    }
                });
            }
        }));
        stream::poll_fn(move |context| {
            let _lives_as_long_as_the_stream = &acceptor;
            queue.poll_recv(context).map(|connection| connection.map(Ok))
        })
    }

    fn admit(&self, socket: Socket, peer: SocketAddr, admitted: &mpsc::UnboundedSender<Connection>) {
        match self.slots.clone().try_acquire_owned() {
            Ok(slot) => drop(admitted.send(Connection { socket, _slot: slot })),
            Err(_) => self.refuse("limit", peer, &format!("the limit of {MAX_CONNECTIONS} connections is reached")),
        }
    }

    fn refuse(&self, reason: &'static str, peer: SocketAddr, cause: &str) {
        self.refused.get_or_create(&[("reason", reason)]).inc();
        warn!(%peer, cause, "refused a connection");
    }
}

pub struct Connection {
    socket: Socket,
    _slot: OwnedSemaphorePermit,
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
