//! Accepts connections up to a limit, shakes hands where that holds nobody else up, and closes those that never speak.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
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
    time::{Sleep, sleep, timeout},
};
use tokio_rustls::server::TlsStream;
use tokio_util::{either::Either, task::AbortOnDropHandle};
use tonic::transport::server::Connected;
use tracing::warn;

use super::Tls;
use crate::net::{self, MAX_SILENCE, Newest};

/// An autoscaler uses one.
const MAX_CONNECTIONS: usize = 256;

/// Counted apart, so that peers with no certificate cannot use up the connections.
const MAX_HANDSHAKES: usize = 128;

/// The length of the fixed text with which every HTTP/2 client begins.
const PREFACE_BYTES: usize = 24;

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
                    match timeout(MAX_SILENCE, handshake).await.unwrap_or_else(|late| Err(late.into())) {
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

    fn admit(self: &Arc<Self>, socket: Socket, peer: SocketAddr, admitted: &mpsc::UnboundedSender<Connection>) {
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            return self.refuse("limit", peer, &format!("the limit of {MAX_CONNECTIONS} connections is reached"));
        };
        let deadline = Box::pin(sleep(MAX_SILENCE));
        let preface = Some(Preface { missing: PREFACE_BYTES, deadline, peer, connections: self.clone() });
        admitted.send(Connection { socket, preface, _slot: slot }).ok();
    }

    fn refuse(&self, reason: &'static str, peer: SocketAddr, cause: &str) {
        self.refused.get_or_create(&[("reason", reason)]).inc();
        warn!(%peer, cause, "refused a connection");
    }
}

pub struct Connection {
    socket: Socket,
    preface: Option<Preface>,
    _slot: OwnedSemaphorePermit,
}

/// The wait for a client's first words. The server begins to ping only after them, and has no timeout before.
struct Preface {
    missing: usize,
    deadline: Pin<Box<Sleep>>,
    peer: SocketAddr,
    connections: Arc<Connections>,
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
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        let Some(preface) = &mut self.preface else { return read };
        preface.missing = preface.missing.saturating_sub(buffer.filled().len() - before);
        if preface.missing == 0 {
            self.preface = None;
        } else if read.is_pending() && preface.deadline.as_mut().poll(context).is_ready() {
            let cause = format!("it did not begin to speak HTTP/2 within {} s", MAX_SILENCE.as_secs());
            preface.connections.refuse("silent", preface.peer, &cause);
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        read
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
