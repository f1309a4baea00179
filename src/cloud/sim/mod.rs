//! A simulated cloud: calls take time, machines boot, and stock runs out. It grows by a size under a condition, or
//! by launches that answer at once.

mod config;
mod group;
mod template;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::sleep;

pub use self::config::Config;
use self::group::Group;
use super::{Cloud, CloudError, Idle, Listing, Meter, Reading};

struct Sim {
    api: Api,
    groups: Vec<Arc<Group>>,
}

#[derive(Clone)]
struct Api {
    latency: Duration,
    meter: Meter,
}

impl Api {
    /// The call takes effect half-way through its time, as if it had to travel there and back.
    async fn call<T>(&self, name: &'static str, act: impl FnOnce() -> Result<T, CloudError>) -> Result<T, CloudError> {
        let travel = async || {
            if !self.latency.is_zero() {
                sleep(self.latency / 2).await;
            }
        };
        let request = async {
            travel().await;
            let result = act();
            travel().await;
            result
        };
        self.meter.call(name, &[], request).await
    }
}

#[async_trait]
impl Cloud for Sim {
    async fn list(&self, _: &Idle) -> Result<Listing, CloudError> {
        let observe = |group: &Arc<Group>| (group.name().to_owned(), Ok(group.observe()));
        let groups = self.api.call("list", || Ok(self.groups.iter().map(observe).collect())).await?;
        self.groups.iter().for_each(|group| group.log_state());
        Ok(Listing { groups, ..Listing::default() })
    }

    async fn read(&self, name: &str) -> Reading {
        self.api.call("read", || Ok(self.groups.iter().find(|group| group.name() == name).map(Group::observe))).await
    }
}
