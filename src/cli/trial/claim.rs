//! Which machine is the trial's. In doubt, none is.
//!
//! Where the cloud names what it launched, that settles it. A size names nothing, so there a machine is the trial's
//! only if it fills the one unit of capacity that the cloud granted the trial, and nobody else has changed the size.

use crate::{
    cloud::Action,
    cloud::{ErrorKind, Growth, InstanceId},
    fleet::{Group, Listed, Phase},
};

/// A group at one moment.
pub struct View {
    pub machines: Vec<Listed>,
    pub placeholders: Vec<Listed>,
    /// The machine that the answer to the trial's write named.
    pub named: Option<InstanceId>,
    pub target: u32,
    /// The size in the last read. It differs from the target while that counts a write which the read may not show.
    pub shown_size: u32,
    pub written_off: u32,
    pub is_writing: bool,
}

impl View {
    /// The fleet shares this thread, so nothing changes between these calls.
    pub fn of(group: &Group) -> Self {
        let (placeholders, machines): (_, Vec<_>) = group.instances().into_iter().partition(Listed::is_placeholder);
        let named = machines.iter().map(|machine| &machine.id).find(|id| group.has_named(id)).cloned();
        let is_writing = group.writes_in_flight() > 0;
        Self {
            machines,
            placeholders,
            named,
            target: group.target(),
            shown_size: group.shown_size(),
            written_off: group.written_off(),
            is_writing,
        }
    }

    pub fn machine(&self, id: &InstanceId) -> Option<&Listed> {
        self.machines.iter().find(|machine| machine.id == *id)
    }

    /// Both by the last read and by the writes since.
    pub fn is_empty(&self) -> bool {
        (self.target, self.shown_size) == (0, 0) && self.machines.iter().all(|it| it.phase == Phase::Deleting)
    }

    pub fn has_failed_placeholder(&self) -> bool {
        self.placeholders.iter().any(|placeholder| placeholder.failure.is_some())
    }
}

/// What became of one attempt to add the machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    /// `is_final` if an earlier attempt that arrives after it can do nothing.
    Accepted {
        is_final: bool,
    },
    Unknown,
    /// A resize that changed nothing, and that the fleet would make again from whatever size it reads next.
    PutOff,
}

impl Answer {
    /// Other writes, and refusals, give none.
    pub fn of(asked: &Action, error: Option<ErrorKind>, growth: Growth) -> Option<Self> {
        let is_resize = matches!(asked, Action::Resize { from, to } if from < to);
        match error {
            _ if !is_resize && !matches!(asked, Action::Launch(_)) => None,
            None => Some(Self::Accepted { is_final: !is_resize || growth == Growth::Conditional }),
            Some(ErrorKind::Unknown) => Some(Self::Unknown),
            Some(ErrorKind::Throttled { .. } | ErrorKind::NotApplied) => is_resize.then_some(Self::PutOff),
            Some(ErrorKind::NotFound | ErrorKind::Denied | ErrorKind::Refused(_)) => None,
        }
    }
}

#[derive(Default)]
pub struct Claim {
    machine: Option<InstanceId>,
    /// Someone else has changed the size.
    is_disturbed: bool,
    /// The trial has given its capacity up.
    is_withdrawn: bool,
    /// At the last look, the cloud still wanted that capacity and nothing else.
    was_written_off: bool,
    was_ever_written_off: bool,
    /// An attempt's outcome is unknown, and none has been accepted since. A size of 1 may then be anyone's.
    is_unanswered: bool,
    /// Such an attempt could still add a machine.
    may_land_late: bool,
    /// The size as the machine was named in a delete. From then on, no other may be claimed.
    size_before_delete: Option<u32>,
}

impl Claim {
    pub fn machine(&self) -> Option<&InstanceId> {
        self.machine.as_ref()
    }

    pub fn is_disturbed(&self) -> bool {
        self.is_disturbed
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn
    }

    pub fn is_unanswered(&self) -> bool {
        self.is_unanswered
    }

    pub fn may_land_late(&self) -> bool {
        self.may_land_late
    }

    /// Why waiting will bring no machine that it can claim, if that is so.
    pub fn why_hopeless(&self, view: &View) -> Option<&'static str> {
        if self.machine.is_some() || view.is_writing {
            None
        } else if self.is_disturbed {
            Some("someone else has changed the size")
        } else {
            (self.is_unanswered && !view.machines.is_empty()).then_some("the cloud never acknowledged the request")
        }
    }

    /// Whether the machine has gone and its capacity has stayed, as when the cloud replaces it.
    pub fn has_left_capacity(&self, view: &View) -> bool {
        let is_gone = self.machine.as_ref().is_some_and(|id| view.machine(id).is_none());
        is_gone && !view.is_empty() && self.size_before_delete.is_some_and(|before| view.shown_size >= before)
    }

    /// Whether capacity or a machine that it does not claim may be the trial's all the same.
    pub fn is_in_doubt(&self, view: &View) -> bool {
        let is_unaccounted = self.machine.is_none() && (!self.is_withdrawn || self.was_ever_written_off);
        is_unaccounted || self.may_land_late || self.has_left_capacity(view)
    }

    pub fn withdraw(&mut self) {
        self.is_withdrawn = true;
    }

    pub fn begin_delete(&mut self, view: &View) {
        self.size_before_delete = Some(view.shown_size);
    }

    pub fn hear(&mut self, answer: Answer) {
        match answer {
            Answer::Accepted { is_final } => {
                self.is_unanswered = false;
                self.may_land_late &= !is_final;
                self.was_ever_written_off |= self.is_withdrawn;
            }
            Answer::Unknown => (self.is_unanswered, self.may_land_late) = (true, true),
            Answer::PutOff => {}
        }
    }

    /// For every view from the increase on. A machine that the cloud takes away is claimed no longer.
    pub fn update(&mut self, view: &View) {
        if self.size_before_delete.is_some() {
            return;
        }
        let staying: Vec<_> = view.machines.iter().filter(|it| it.phase != Phase::Deleting).map(|it| &it.id).collect();
        let has_grown = staying.len() > 1 || view.target > 1 || view.shown_size > 1;
        self.is_disturbed |= has_grown || (view.target == 0 && !self.is_withdrawn);
        let is_filled = (view.target, view.shown_size) == (1, 1) && view.placeholders.is_empty();
        let is_granted = !self.is_unanswered && (!self.is_withdrawn || self.was_written_off);
        let is_own = is_filled && is_granted && !self.is_disturbed;
        let candidates = [view.named.as_ref(), self.machine.as_ref(), staying.first().copied().filter(|_| is_own)];
        let claimed = candidates.into_iter().flatten().find(|id| staying.contains(id)).cloned();
        self.machine = claimed;
        self.was_written_off = (view.target, view.written_off) == (0, 1);
        self.was_ever_written_off |= view.written_off > 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look is the target, the size shown, the written-off capacity, and the instances, of which `!` marks one
    /// that the cloud named and `_` a placeholder. At `withdraw` the trial gives up, and other words are answers.
    fn claimed(looks: &str) -> Option<String> {
        let mut claim = Claim::default();
        for look in looks.split(", ") {
            let words: Vec<_> = look.split(' ').collect();
            let [target, shown_size, written_off, ids @ ..] = &words[..] else {
                match look {
                    "withdraw" => claim.withdraw(),
                    answer => {
                        let error = match answer {
                            "unknown outcome" => Some(ErrorKind::Unknown),
                            "throttled" => Some(ErrorKind::Throttled { retry_after: None }),
                            _ => None,
                        };
                        claim.hear(Answer::of(&Action::Resize { from: 0, to: 1 }, error, Growth::Absolute).unwrap());
                    }
                }
                continue;
            };
            let listed = ids.iter().map(|id| Listed { id: (*id).into(), phase: Phase::Running, failure: None });
            let (placeholders, machines) = listed.partition(|it| it.id.as_str() == "_");
            let named = ids.iter().find(|id| id.ends_with('!')).map(|id| (*id).into());
            let [target, shown_size, written_off] = [target, shown_size, written_off].map(|n| n.parse().unwrap());
            claim.update(&View { machines, placeholders, named, target, shown_size, written_off, is_writing: false });
        }
        claim.machine().map(|id| id.as_str().to_owned())
    }

    #[test]
    fn a_machine_is_the_trials_only_if_it_can_be_no_one_elses() {
        for (looks, expected) in [
            ("1 0 0 _, 1 1 0 a", Some("a")),
            ("1 1 0 a, 2 2 0 b a", Some("a")),
            ("2 1 0 b _, 2 2 0 b a!", Some("a!")),
            ("1 1 0 a, 1 1 0 _, 1 1 0 replacement", Some("replacement")),
            ("1 1 0 _, withdraw, 0 1 1, 1 1 0 late", Some("late")),
            ("unknown outcome, accepted, 1 1 0 a", Some("a")),
            ("unknown outcome, 1 1 0 a!", Some("a!")),
            ("unknown outcome, throttled, 1 1 0 a", None),
            ("unknown outcome, withdraw, 0 1 1, 1 1 0 a", None),
            ("2 2 0 a b", None),
            ("2 2 0 _ _, 1 1 0 a", None),
            ("0 0 0, 1 1 0 a", None),
            ("1 1 0 b _", None),
            ("1 2 0 b", None),
            ("1 0 0 b", None),
            ("1 1 0 a, 2 2 0 a b, 1 1 0 b", None),
            ("withdraw, 0 1 1, 0 0 0, 1 1 0 _, 1 1 0 b", None),
        ] {
            assert_eq!(claimed(looks).as_deref(), expected, "{looks}");
        }
    }
}
