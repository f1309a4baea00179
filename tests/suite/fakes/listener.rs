//! The HTTP side that all fakes share.

use std::sync::Arc;

use axum::{Router, extract::Request, middleware::Next};
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::Calls;

/// Serves a router on a free loopback port until dropped.
pub struct Listener {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    hung: watch::Sender<bool>,
    calls: Arc<Mutex<Calls>>,
    _task: AbortOnDropHandle<()>,
}

impl Listener {
    /// `routes` is given the URL, for links, and the tally in which to count each request under its call's name.
    pub async fn start(routes: impl FnOnce(&str, Arc<Mutex<Calls>>) -> Router) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let (hung, gate) = watch::channel(false);
        let calls = Arc::<Mutex<Calls>>::default();
        let router =
            routes(&url, calls.clone()).layer(axum::middleware::from_fn(move |request: Request, next: Next| {
                let mut gate = gate.clone();
                async move {
                    gate.wait_for(|hung| !hung).await.ok();
                    next.run(request).await
                }
            }));
        let task = tokio::spawn(async move { axum::serve(socket, router).await.unwrap() });
        Self { url, hung, calls, _task: AbortOnDropHandle::new(task) }
    }

    /// While hung, requests are taken but neither acted on nor answered.
    pub fn set_hung(&self, hung: bool) {
        self.hung.send_replace(hung);
    }

    pub fn calls(&self) -> Calls {
        self.calls.lock().clone()
    }
}
