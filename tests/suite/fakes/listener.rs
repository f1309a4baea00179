//! The HTTP side that all fakes share.

use std::sync::Arc;

use axum::{Router, extract::Request, middleware::Next};
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Calls,
    damage::{self, Damage, Proxy},
};

/// Serves a router on a free loopback port until dropped.
pub struct Listener {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    hung: watch::Sender<bool>,
    calls: Arc<Mutex<Calls>>,
    proxy: Arc<Mutex<Proxy>>,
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
        let proxy = Arc::<Mutex<Proxy>>::default();
        let router = router.layer(axum::middleware::from_fn_with_state(proxy.clone(), damage::pass_on));
        let task = tokio::spawn(async move { axum::serve(socket, router).await.unwrap() });
        Self { url, hung, calls, proxy, _task: AbortOnDropHandle::new(task) }
    }

    /// While hung, requests are taken but neither acted on nor answered.
    pub fn set_hung(&self, hung: bool) {
        self.hung.send_replace(hung);
    }

    /// Starts or stops doing damage to replies.
    pub fn damage(&self, damage: Option<Damage>) {
        *self.proxy.lock() = Proxy::doing(damage);
    }

    /// The calls whose replies that damage has hit.
    pub fn damaged(&self) -> Vec<String> {
        self.proxy.lock().damaged.clone()
    }

    /// How many requests have had this in their path.
    pub fn requests(&self, part: &str) -> usize {
        self.proxy.lock().asked.iter().filter(|(call, _)| call.contains(part)).map(|(_, count)| count).sum()
    }

    pub fn calls(&self) -> Calls {
        self.calls.lock().clone()
    }
}
