//! How closely a group is watched, going by its ledger.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    ledger::{Ledger, Phase, Record},
    timing::{CLOSE_WATCH, FAST_POLL, LONG_WATCH, SLOW_POLL},
};

/// How often the group should be polled, if more often than its cloud.
pub fn poll_interval(ledger: &Ledger, now: Instant) -> Option<Duration> {
    let Record { seen, pace, .. } = &ledger.record;
    let was_just_touched = pace.touched.is_some_and(|touched| now < touched + CLOSE_WATCH);
    // What is changing when a server takes over may be a scale-up that it has inherited.
    let watched_from = pace.touched.into_iter().fold(seen.taken_over, Instant::max);
    if seen.is_gone() || Some(now) < pace.reads_quiet_until || pace.is_in_long_read {
        None
    } else if was_just_touched || (needs_second_read(ledger) && seen.age(now) < CLOSE_WATCH) {
        Some(FAST_POLL)
    } else {
        (now < watched_from + LONG_WATCH && is_changing(ledger, now)).then_some(SLOW_POLL)
    }
}

/// The group's version, if nothing is happening in it and its machines were listed less than `life` ago.
pub fn idle_version(ledger: &Ledger, life: Duration, now: Instant) -> Option<u64> {
    let Record { seen, machines, .. } = &ledger.record;
    let is_known = seen.listed > now.checked_sub(life) && !seen.is_outdated() && !seen.is_gone();
    let has_its_size = ledger.size.as_ref().is_none_or(|size| size.shown.machines == machines.staying);
    seen.version.filter(|_| is_known && has_its_size && !needs_second_read(ledger) && !is_changing(ledger, now))
}

/// The operations that are running, plus one if any write is waiting, is being sent or has an unknown outcome.
pub fn writes_in_flight(ledger: &Ledger) -> u32 {
    u32::from(ledger.has_work()) + ledger.record.writes.running().count() as u32
}

fn is_changing(ledger: &Ledger, now: Instant) -> bool {
    ledger.has_work()
        || ledger.record.writes.iter().next().is_some()
        || ledger.report().instances(now).any(|listed| listed.phase != Phase::Running)
}

/// Whether the last read brought bad news that has yet to be confirmed.
fn needs_second_read(Ledger { record, size, .. }: &Ledger) -> bool {
    record.seen.missed.is_some()
        || record.machines.in_question > 0
        || size.as_ref().is_some_and(|it| it.needs_second_read())
}
