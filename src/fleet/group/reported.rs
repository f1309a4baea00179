//! What was last reported of a group. Time or a reload changes these without any event, so they are compared.

use tokio::time::Instant;

use crate::{
    cloud::Bounds,
    fleet::{
        events::Event,
        ledger::{Hold, Ledger},
    },
};

#[derive(Default)]
pub struct Reported {
    bounds: Option<Bounds>,
    pub frozen: bool,
    paused: bool,
    pub held: bool,
}

impl Reported {
    pub fn catch_up(&mut self, ledger: &Ledger, now: Instant, events: &mut Vec<Event>) {
        if ledger.record.seen.is_gone() {
            return;
        }
        let (to, frozen, paused, hold) = (
            ledger.report().configured_bounds(),
            ledger.record.seen.is_frozen(now),
            ledger.rules.paused,
            ledger.record.launches.holds.at(now),
        );
        events.extend(self.bounds.filter(|from| *from != to).map(|from| Event::BoundsChanged { from, to }));
        events.extend((frozen != self.frozen).then_some(Event::Frozen(frozen)));
        events.extend((paused != self.paused).then_some(Event::Paused(paused)));
        events.extend(match hold.cloned() {
            Some(Hold { cause, caused_by, .. }) if !self.held => Some(Event::Held { cause, caused_by }),
            None if self.held => Some(Event::HoldEnded { released_by: None }),
            _ => None,
        });
        *self = Self { bounds: Some(to), frozen, paused, held: hold.is_some() };
    }
}
