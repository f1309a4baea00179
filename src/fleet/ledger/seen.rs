//! What the last read said of a group besides its size and machines, and how current that is.

use std::time::Duration;

use tokio::time::Instant;

use crate::cloud::{Failure, GroupState, Launches};

pub struct Seen {
    /// Without its instances and launches. Its size may be one that we do not believe.
    state: GroupState,
    launches: Launches,
    /// A read has shown that the group's launches need asking for.
    wants_launches: bool,
    /// When the cloud last answered a read, believable or not.
    heard: Instant,
    /// When the latest read began that listed the machines, other than one that was set aside as bad news.
    listed: Option<Instant>,
    /// Reads that began before this may lack another server's writes.
    outdated_until: Instant,
    /// The group's version at that read, if nothing was happening in it.
    idle_version: Option<u64>,
    /// Bad news that one read has brought, and when that read ended.
    bad_news: Option<(BadNews, Instant)>,
    gone: Option<Instant>,
}

/// What would do harm if it were believed and were wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum BadNews {
    Gone,
    /// This size, which is below the machines.
    LowSize(u32),
}

impl Seen {
    pub fn new(began: Instant) -> Self {
        Self {
            state: GroupState::default(),
            launches: Launches::default(),
            wants_launches: false,
            heard: began,
            listed: None,
            outdated_until: began,
            idle_version: None,
            bad_news: None,
            gone: None,
        }
    }

    pub fn state(&self) -> &GroupState {
        &self.state
    }

    pub fn heard(&mut self, state: GroupState, now: Instant) {
        (self.state, self.heard, self.gone) = (state, now, None);
    }

    pub fn age(&self, now: Instant) -> Duration {
        now - self.heard
    }

    pub fn was_ever_listed(&self) -> bool {
        self.listed.is_some()
    }

    pub fn machines_listed(&mut self, began: Instant, is_idle: bool) {
        self.listed = self.listed.max(Some(began));
        self.idle_version = self.state.version.filter(|_| is_idle);
    }

    /// The version that an idle group had when its machines were listed, if that was after `since`.
    pub fn idle_version(&self, since: Option<Instant>) -> Option<u64> {
        self.idle_version.filter(|_| self.listed > since && !self.is_outdated())
    }

    pub fn outdate(&mut self, since: Instant) {
        self.outdated_until = self.outdated_until.max(since);
    }

    pub fn taken_over(&self) -> Instant {
        self.outdated_until
    }

    pub fn is_outdated(&self) -> bool {
        self.listed < Some(self.outdated_until) && self.gone.is_none()
    }

    pub fn launches(&self) -> &Launches {
        &self.launches
    }

    pub fn set_launches(&mut self, launches: Launches) {
        (self.launches, self.wants_launches) = (launches, false);
    }

    pub fn ask_for_launches(&mut self) {
        self.wants_launches = true;
    }

    pub fn wants_launches(&self) -> bool {
        self.wants_launches
    }

    /// Takes in a read's bad news, if it has any. Says whether that is just what an earlier, separate read had.
    pub fn confirms(&mut self, news: Option<BadNews>, began: Instant, now: Instant) -> bool {
        let first_heard = self.bad_news.filter(|(known, _)| Some(*known) == news).map(|(_, heard)| heard);
        self.bad_news = news.map(|news| (news, first_heard.unwrap_or(now)));
        first_heard.is_some_and(|heard| heard <= began)
    }

    /// Whether the last read brought bad news that no read since has confirmed.
    pub fn has_unconfirmed_bad_news(&self) -> bool {
        self.bad_news.is_some_and(|(_, heard)| self.listed < Some(heard)) && self.gone.is_none()
    }

    pub fn gone_since(&self) -> Option<Instant> {
        self.gone
    }

    pub fn mark_gone(&mut self, now: Instant) {
        (self.gone, self.idle_version, self.wants_launches) = (Some(now), None, false);
    }

    pub fn cannot_grow(&self) -> Option<&Failure> {
        self.state.unfit.as_ref().or(self.state.cannot_grow.as_ref())
    }

    pub fn cannot_shrink(&self) -> Option<&str> {
        self.state.unfit.as_ref().map(Failure::message).or(self.state.cannot_shrink.as_deref())
    }
}
