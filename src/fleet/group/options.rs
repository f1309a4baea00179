//! Which of a group's own options the autoscaler is told.
//!
//! From 1.35, any options set the group's node start-up time to zero. A node that is still starting then counts as
//! broken, and the autoscaler buys another. So such an autoscaler gets none while the group has a new node.

use std::time::Duration;

use super::{group::Group, inner::Inner};
use crate::{
    fleet::{requester::Requester, shared::AutoscalerDefaults, timing::NODE_STARTUP},
    node::Options,
};

/// The autoscaler's own `--max-node-provision-time`, unless it was given another.
const USUAL_PROVISION_TIME: Duration = Duration::from_mins(15);

impl Group {
    /// Those that it has and may send, if any.
    pub fn options(&self) -> Option<Options> {
        self.sendable_options(&self.inner.lock())
    }

    /// `None` leaves the autoscaler with its defaults.
    pub fn options_for(&self, requester: &Requester, defaults: AutoscalerDefaults) -> Option<Options> {
        if requester.is_autoscaler() {
            *self.shared.autoscaler_defaults.lock() = Some(defaults);
        }
        let inner = self.inner.lock();
        let own = self.sendable_options(&inner).filter(|own| own.or(defaults.options) != defaults.options)?;
        (!is_withheld(own, defaults, &inner)).then_some(own)
    }

    /// Whether the autoscaler lacks options that would have kept it from removing some nodes.
    pub(super) fn must_not_shrink(&self, inner: &Inner) -> bool {
        let Some(defaults) = *self.shared.autoscaler_defaults.lock() else { return false };
        self.sendable_options(inner).is_some_and(|own| {
            is_withheld(own, defaults, inner) && keeps_more_nodes(own.or(defaults.options), defaults.options)
        })
    }

    pub(super) fn options_warning(&self, inner: &Inner) -> Option<String> {
        let told = self.shared.autoscaler_defaults.lock().and_then(|it| it.options.max_node_provision_time);
        let option = essential_option(self.sendable_options(inner)?, told.or(Some(USUAL_PROVISION_TIME)))?;
        Some(format!(
            "its {option} is always sent, and from cluster-autoscaler 1.35 that zeroes the group's node start-up \
             time, so nodes that are slow to be Ready may be bought twice"
        ))
    }

    pub(super) fn is_all_or_nothing(&self, inner: &Inner) -> bool {
        self.own_options(inner).zero_or_max_node_scaling == Some(true)
    }

    fn sendable_options(&self, inner: &Inner) -> Option<Options> {
        Some(self.own_options(inner)).filter(|options| !options.is_empty() && self.shared.policy().send_options)
    }

    fn own_options(&self, inner: &Inner) -> Options {
        inner.overrides.options.or(inner.ledger.record.seen.state.setup.options).or(self.templates.options())
    }
}

fn is_withheld(own: Options, defaults: AutoscalerDefaults, inner: &Inner) -> bool {
    defaults.loses_startup_time
        && inner.ledger.record.machines.newest.is_some_and(|newest| newest.elapsed() < NODE_STARTUP)
        && essential_option(own, defaults.options.max_node_provision_time).is_none()
}

/// Without one of these, the autoscaler would remove machines that are needed, or that are still on their way.
fn essential_option(own: Options, default_provision_time: Option<Duration>) -> Option<&'static str> {
    if own.zero_or_max_node_scaling == Some(true) {
        Some("zeroOrMaxNodeScaling")
    } else {
        (own.max_node_provision_time > default_provision_time).then_some("maxNodeProvisionTime")
    }
}

fn keeps_more_nodes(own: Options, defaults: Options) -> bool {
    own.scale_down_utilization_threshold < defaults.scale_down_utilization_threshold
        || own.scale_down_gpu_utilization_threshold < defaults.scale_down_gpu_utilization_threshold
        || own.scale_down_unneeded_time > defaults.scale_down_unneeded_time
        || own.scale_down_unready_time > defaults.scale_down_unready_time
        || own.ignore_daemon_sets_utilization < defaults.ignore_daemon_sets_utilization
}
