//! What a group tells the autoscaler and the person on call.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, Unit};
use tokio::time::Instant;

use super::{Group, Tally};
use crate::{
    cloud::{CloudError, Failure, Growth, InstanceId},
    fleet::{
        ledger::{Hold, Ledger, Life, Listed, Phase, Standing},
        prices::Hourly,
    },
    node::Template,
};

/// A group's instances, by state.
#[derive(Debug, Clone, Copy, Default)]
pub struct Census {
    pub running: u32,
    pub creating: u32,
    pub failed: u32,
    pub deleting: u32,
    /// How many of all those are machines, not placeholders.
    pub machines: u32,
}

/// How a write that was right for its read can still have the cloud pick a machine to remove.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Race {
    /// A terminate crosses the departure of its own machine.
    Terminate,
    /// A size crosses a change that no read could show.
    Size,
}

impl Group {
    pub fn target(&self) -> u32 {
        self.inner.lock().ledger.target()
    }

    /// The size in the last read, believed or not.
    pub fn shown_size(&self) -> u32 {
        self.inspect(|ledger, _| ledger.cloud().size)
    }

    pub fn standing(&self) -> Standing {
        let inner = self.inner.lock();
        let mut standing = inner.ledger.standing(self.is_all_or_nothing(&inner), Instant::now());
        if self.must_not_shrink(&inner) {
            standing.bounds.min = inner.ledger.target().clamp(standing.bounds.min, standing.bounds.max);
            standing.restrictions.push("not shrinking while it has a new node, and its options are withheld".into());
        }
        standing
    }

    /// Why its bounds are not the configured ones.
    pub fn remarks(&self, standing: Standing) -> Vec<String> {
        let Standing { paused, frozen, outdated, hold, restrictions, .. } = standing;
        let remarks = [
            paused.then(|| "paused under overrides".to_owned()),
            frozen.then(|| format!("frozen: its cloud has not been read for {} s", self.data_age().as_secs())),
            outdated.then(|| "not growing until it has been read again".to_owned()),
            hold.map(|hold| {
                let place = hold.caused_by.as_ref().map(|other| format!(" (met by {other})")).unwrap_or_default();
                format!("held until {} after {}{place}", hold.end(), hold.cause)
            }),
        ];
        remarks.into_iter().flatten().chain(restrictions).collect()
    }

    /// How it grows, and why in words that follow "because".
    pub fn growth(&self) -> (Growth, &'static str) {
        self.inspect(|ledger, _| (ledger.cloud().style.growth, ledger.cloud().why_growth))
    }

    /// Those that it is exposed to. None, if the cloud may pick none of its machines.
    pub fn races(&self) -> Vec<Race> {
        self.inspect(|ledger, _| {
            let terminates = (!ledger.cloud().style.delete_is_repeatable).then_some(Race::Terminate);
            let resizes = ledger.growth().batch().is_none().then_some(Race::Size);
            terminates
                .into_iter()
                .chain(resizes)
                .filter(|_| !ledger.cloud().protects_new || !ledger.is_protected())
                .collect()
        })
    }

    pub fn instances(&self) -> Vec<Listed> {
        self.inspect(|ledger, now| ledger.instances(now).collect())
    }

    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for instance in self.instances() {
            census.machines += u32::from(!instance.is_placeholder());
            *match instance.phase {
                Phase::Running => &mut census.running,
                Phase::Creating if instance.failure.is_none() => &mut census.creating,
                Phase::Creating => &mut census.failed,
                Phase::Deleting => &mut census.deleting,
            } += 1;
        }
        census
    }

    /// `None` for a placeholder.
    pub fn life_of(&self, id: &InstanceId) -> Option<Life> {
        self.inspect(|ledger, _| ledger.life_of(id).cloned())
    }

    /// Whether the answer to one of our writes named the machine as one that it made.
    pub fn has_named(&self, id: &InstanceId) -> bool {
        self.inspect(|ledger, _| ledger.has_named(id))
    }

    pub fn has_joined_node(&self) -> bool {
        self.inspect(Ledger::has_joined_node)
    }

    /// Capacity that the cloud still wants, and that the target leaves out.
    pub fn written_off(&self) -> u32 {
        self.inspect(|ledger, _| ledger.written_off())
    }

    /// Capacity that the cloud wants and has no machine for, written off or not.
    pub fn gap(&self) -> u32 {
        self.inspect(|ledger, _| ledger.gap())
    }

    /// Whether the cloud has yet to answer for any machine that we were asked for.
    pub fn is_growing(&self) -> bool {
        self.inspect(|ledger, _| ledger.is_growing())
    }

    pub fn writes_in_flight(&self) -> u32 {
        self.inspect(|ledger, _| ledger.writes_in_flight())
    }

    pub fn data_age(&self) -> Duration {
        self.inspect(Ledger::data_age)
    }

    pub fn tally(&self) -> Tally {
        self.inner.lock().tally.clone()
    }

    /// The last good template, or why there has been none.
    pub fn template(&self) -> Result<Arc<Template>, CloudError> {
        self.templates.get()
    }

    pub(in crate::fleet) fn overridden_price(&self) -> Option<Hourly> {
        self.inner.lock().overrides.price
    }

    /// What is odd about the group at present.
    pub fn warnings(&self) -> Vec<String> {
        self.inner.lock().warnings.clone()
    }

    /// The warning that one of the cloud's own services scales it too, if one does.
    pub fn other_scaler(&self) -> Option<String> {
        self.inspect(|ledger, _| ledger.cloud().other_scaler.clone())
    }

    /// Why it is pinned at its size, if it is a group that we cannot handle.
    pub fn unfit(&self) -> Option<Failure> {
        self.inspect(|ledger, _| ledger.cloud().unfit.clone())
    }
}

impl Hold {
    /// When it ends, by the wall clock.
    pub fn end(&self) -> Timestamp {
        let end = Timestamp::now().checked_add(self.until - Instant::now()).and_then(|at| at.round(Unit::Second));
        end.unwrap_or(Timestamp::MAX)
    }
}
