//! Notices when this server's autoscaler takes the lead, after which another server's writes may still be showing up,
//! and when it may have lost it.
//!
//! The protocol announces neither. But only the leader calls `Refresh`, once in every loop.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::timing::{LEASE, LONG_SILENCE};

/// How many loops the usual pause between two is taken from.
const LOOPS_REMEMBERED: usize = 15;

pub struct Lead {
    startup_wait: Duration,
    loops: Mutex<Loops>,
}

struct Loops {
    leading_since: Instant,
    handover: Option<Instant>,
    last: Option<Instant>,
    pauses: VecDeque<Duration>,
    last_request: Option<Instant>,
}

impl Lead {
    pub fn new(startup_wait: Duration) -> Self {
        let loops = Loops {
            leading_since: Instant::now(),
            handover: None,
            last: None,
            pauses: VecDeque::new(),
            last_request: None,
        };
        Self { startup_wait, loops: Mutex::new(loops) }
    }

    /// When this server started or last took over.
    pub fn since(&self) -> Instant {
        self.loops.lock().leading_since
    }

    /// Notes that a dropped group has made its last write. Another entry may select the same group next.
    pub fn note_handover(&self, now: Instant) {
        self.loops.lock().handover = Some(now);
    }

    pub fn last_handover(&self) -> Option<Instant> {
        self.loops.lock().handover
    }

    pub fn startup_wait(&self) -> Duration {
        self.startup_wait
    }

    /// Notes a call that changes a group, which we take to come from the leader. It may come late in a long loop.
    pub fn note_request(&self, now: Instant) {
        self.loops.lock().last_request = Some(now);
    }

    /// Whether another autoscaler may be leading by now. Never so for a server that is driven by hand, with no `Refresh`.
    pub fn is_in_doubt(&self, now: Instant) -> bool {
        let loops = self.loops.lock();
        loops.last.and(loops.last.max(loops.last_request)).is_some_and(|heard| heard + LEASE <= now)
    }

    /// Notes a `Refresh`, and says whether it is the first of a new lead.
    pub fn loop_began(&self) -> bool {
        let (mut loops, now) = (self.loops.lock(), Instant::now());
        let pause = loops.last.replace(now).map(|last| now - last);
        let takes_over = pause.is_none_or(|pause| pause > LONG_SILENCE && pause > 2 * loops.usual_pause());
        loops.pauses.truncate(LOOPS_REMEMBERED - 1);
        pause.into_iter().for_each(|pause| loops.pauses.push_front(pause));
        if takes_over {
            loops.leading_since = now;
        }
        takes_over
    }
}

impl Loops {
    /// An autoscaler that scans only once a minute is not taking over each time.
    fn usual_pause(&self) -> Duration {
        let mut pauses = Vec::from(self.pauses.clone());
        pauses.sort_unstable();
        pauses.get(pauses.len() / 2).copied().unwrap_or_default()
    }
}
