//! Accepts connections up to a limit, shakes hands where that holds nobody else up, and closes those that never speak.

use std::{
    convert::Infallible,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{Stream, stream};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf},
    net::{TcpListener, TcpStream, UnixStream},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Sleep, sleep, timeout},
};
use tokio_rustls::server::TlsStream;
use tokio_util::{either::Either, task::AbortOnDropHandle};
use tonic::transport::server::Connected;
use tracing::warn;

use super::{
    caller::{Caller, Writers},
    ping_answers::PingAnswers,
    tls::{Tls, VERSION_1},
};
use crate::net::{self, Listener, MAX_SILENCE, Newest};

/// On each listener, so that a crowd on one cannot lock the autoscaler out of another. An autoscaler uses one.
const MAX_CONNECTIONS: usize = 256;

/// Counted apart, so that peers with no certificate cannot use up the connections.
const MAX_HANDSHAKES: usize = 128;

/// The length of the fixed text with which every HTTP/2 client begins.
const PREFACE_BYTES: usize = 24;

/// An HTTP/2 frame that resets a stream as malformed: what comes before the stream's number, and what comes after.
const MALFORMED: ([u8; 5], [u8; 4]) = ([0, 0, 4, 3, 0], [0, 0, 0, 1]);

type Socket = Either<UnixStream, Either<TcpStream, Box<TlsStream<TcpStream>>>>;

pub struct Connections {
    /// For TCP only. A Unix socket is guarded by its file's permissions.
    tls: Option<Arc<Tls>>,
    writers: Writers,
    refused: Family<[(&'static str, &'static str); 1], Counter>,
    on_close: Box<dyn Fn(&Caller) + Send + Sync>,
}

/// The way from one listener to the server.
struct Acceptor {
    connections: Arc<Connections>,
    slots: Arc<Semaphore>,
    admitted: mpsc::UnboundedSender<Connection>,
}

impl Connections {
    pub fn new(tls: Option<Arc<Tls>>, writers: Writers, registry: &mut Registry) -> Self {
        let refused = Family::default();
        registry.register("connections_refused", "gRPC connections that were closed unserved", refused.clone());
        Self { tls, writers, refused, on_close: Box::new(|_| {}) }
    }

    pub fn on_close(self, tell: impl Fn(&Caller) + Send + Sync + 'static) -> Self {
        Self { on_close: Box::new(tell), ..self }
    }

    pub fn accept_from(self, listeners: Vec<Listener>) -> impl Stream<Item = Result<Connection, Infallible>> {
        let (admitted, mut queue) = mpsc::unbounded_channel();
        let connections = Arc::new(self);
        let start = |listener| {
            let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
            let acceptor = Arc::new(Acceptor { connections: connections.clone(), slots, admitted: admitted.clone() });
            AbortOnDropHandle::new(match listener {
                Listener::Tcp(listener) => tokio::spawn(acceptor.accept_tcp(listener)),
                Listener::Unix(socket) => tokio::spawn(acceptor.accept_unix(socket)),
            })
        };
        let acceptors: Vec<_> = listeners.into_iter().map(start).collect();
        stream::poll_fn(move |context| {
            let _live_as_long_as_the_stream = &acceptors;
            queue.poll_recv(context).map(|connection| connection.map(Ok))
        })
    }

    fn refuse(&self, reason: &'static str, peer: &str, cause: &str) {
        self.refused.get_or_create(&[("reason", reason)]).inc();
        warn!(peer, cause, "refused a connection");
    }
}

impl Acceptor {
    async fn accept_unix(self: Arc<Self>, socket: net::Socket) {
        loop {
            let stream = socket.accept().await;
            self.admit(self.connections.writers.over_socket(&socket.path, &stream), Either::Left(stream));
        }
    }

    async fn accept_tcp(self: Arc<Self>, listener: TcpListener) {
        let mut handshakes = Newest::new(MAX_HANDSHAKES);
        loop {
            let (stream, peer) = net::accept(&listener).await;
            let Some(tls) = &self.connections.tls else {
                self.admit(self.connections.writers.over_tcp(peer, None), Either::Right(Either::Left(stream)));
                continue;
            };
            let (handshake, this) = (tls.acceptor().accept(stream), self.clone());
            handshakes.spawn(async move {
                match timeout(MAX_SILENCE, handshake).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => {
                        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                        let caller = this.connections.writers.over_tcp(peer, certificate);
                        this.admit(caller, Either::Right(Either::Right(Box::new(stream))));
                    }
                    Err(error) => {
                        let error = error.to_string();
                        let cause = if error.contains("UnsupportedCertVersion") { VERSION_1 } else { &error };
                        let cause = format!("the TLS handshake failed: {cause}");
                        this.connections.refuse("handshake", &peer.to_string(), &cause);
                    }
                }
            });
        }
    }

    fn admit(&self, caller: Caller, socket: Socket) {
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            let cause = format!("the limit of {MAX_CONNECTIONS} connections is reached");
            return self.connections.refuse("limit", &caller.name, &cause);
        };
        let preface = Some(Preface { missing: PREFACE_BYTES, deadline: Box::pin(sleep(MAX_SILENCE)) });
        let may_send_path = matches!(socket, Either::Left(_));
        let (socket, caller, connections) = (BufWriter::new(socket), Arc::new(caller), self.connections.clone());
        let ping_answers = PingAnswers::new();
        self.admitted
            .send(Connection { socket, ping_answers, caller, preface, may_send_path, connections, _slot: slot })
            .ok();
    }
}

pub struct Connection {
    /// The buffer is where the answer to a ping waits.
    socket: BufWriter<Socket>,
    ping_answers: PingAnswers,
    caller: Arc<Caller>,
    preface: Option<Preface>,
    /// Over a socket, some clients give its path as the authority. That is logged once.
    may_send_path: bool,
    connections: Arc<Connections>,
    _slot: OwnedSemaphorePermit,
}

/// The wait for a client's first words. The server begins to ping only after them, and has no timeout before.
struct Preface {
    missing: usize,
    deadline: Pin<Box<Sleep>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        (self.connections.on_close)(&self.caller);
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Caller>;

    fn connect_info(&self) -> Arc<Caller> {
        self.caller.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        let Self { preface: Some(preface), caller, connections, .. } = &mut *self else { return read };
        preface.missing = preface.missing.saturating_sub(buffer.filled().len() - before);
        if preface.missing == 0 {
            self.preface = None;
        } else if read.is_pending() && preface.deadline.as_mut().poll(context).is_ready() {
            let cause = format!("it did not begin to speak HTTP/2 within {} s", MAX_SILENCE.as_secs());
            connections.refuse("silent", &caller.name, &cause);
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
        let Self { socket, ping_answers, caller, may_send_path, .. } = &mut *self;
        let is_reset = |frame: &[u8]| frame.starts_with(&MALFORMED.0) && frame.ends_with(&MALFORMED.1);
        // The HTTP/2 library refuses such a call before any code of ours sees it.
        if *may_send_path && socket.buffer().last_chunk::<13>().is_some_and(|frame| is_reset(frame)) {
            *may_send_path = false;
            let advice = "if its authority is the socket's path, set the channel's grpc.default_authority to localhost";
            warn!(peer = caller.name, advice, "reset a call with malformed headers");
        }
        if ping_answers.poll_due(context, socket.buffer()).is_pending() {
            // TLS may still have the end of an earlier reply.
            ready!(Pin::new(socket.get_mut()).poll_flush(context))?;
            return Poll::Pending;
        }
        Pin::new(socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
