//! One server, and the changes to its configuration.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Model, referee::SETTLED, state::MAX};
use crate::{
    cloud::{Cloud, CloudError, Idle, Listing, Reading},
    fleet::{Entry, Event, Fleet, Group, Override, Policy, Refusal},
};

pub struct Server {
    pub model: Model,
    pub fleet: Fleet,
    entry: Entry,
}

/// An entry's client once its selectors no longer match the group.
struct NothingSelected;

#[async_trait]
impl Cloud for NothingSelected {
    async fn list(&self, _: &Idle) -> Result<Listing, CloudError> {
        Ok(Listing::default())
    }

    async fn read(&self, _: &str) -> Reading {
        Ok(None)
    }
}

fn random_policy(random: &mut fastrand::Rng) -> Policy {
    Policy { capacity_hold: Duration::from_secs(if random.bool() { 0 } else { 30 }), ..Policy::default() }
}

impl Server {
    pub async fn start(model: Model, random: &mut fastrand::Rng) -> Self {
        let entry = Entry { prefix: None, name: "first".into(), cloud: Arc::new(model.clone()) };
        let fleet = Fleet::start(random_policy(random), vec![entry.clone()], SETTLED, random.u64(..));
        fleet.ready().await;
        Self { model, fleet, entry }
    }

    fn group_id(&self) -> String {
        self.entry.prefix.as_ref().map_or("g".into(), |prefix| format!("{prefix}/g"))
    }

    pub fn group(&self) -> Arc<Group> {
        self.fleet.group(&self.group_id()).unwrap()
    }

    /// New overrides, and perhaps new settings for the entry, under which the group stays selected.
    pub fn edit(&mut self, random: &mut fastrand::Rng) {
        let mut policy = random_policy(random);
        let (min, max, paused) = (random.u32(0..4), random.u32(4..MAX + 4), random.f64() < 0.2);
        let bounds = format!("{{group: '*', min: {min}, max: {max}, paused: {paused}}}");
        policy.overrides.extend(random.bool().then(|| serde_saphyr::from_str::<Override>(&bounds).unwrap()));
        if random.bool() {
            self.entry.cloud = Arc::new(self.model.new_client());
        }
        let reported =
            |group: &Group| (group.target(), group.instances(), group.standing().hold, group.writes_in_flight());
        let before = reported(&self.group());
        self.fleet.reload(policy, vec![self.entry.clone()]);
        let referee = &mut self.model.world().referee;
        referee.counts.reloads += 1;
        referee.note(format_args!("a reload leaves the bounds at {}", self.group().standing().configured));
        if reported(&self.group()) != before {
            referee.violation(format_args!("a reload changed what the group reports"));
        }
    }

    /// Drops the group, and selects it again some time later. With `successor`, that is under another id, and so in
    /// another ledger, which the referee takes for another server.
    pub async fn drop_and_select(&mut self, successor: Option<usize>, random: &mut fastrand::Rng) {
        let (old, since) = (self.group(), self.fleet.events().after(0, None).last().map_or(0, |it| it.number));
        self.model.world().referee.counts.drops += 1;
        self.model.world().referee.note(format_args!("the group is dropped, to be followed by {successor:?}"));
        self.model = self.model.for_server(successor.unwrap_or(self.model.server));
        let (model, ending) = (self.model.clone(), old.clone());
        let _watch = AbortOnDropHandle::new(tokio::spawn(async move {
            ending.until(|ledger| ledger.is_gone()).await;
            model.world().referee.mandate(model.server).leads_since = Some(Instant::now());
        }));

        let emptied = random.bool().then(|| Entry { cloud: Arc::new(NothingSelected), ..self.entry.clone() });
        self.fleet.reload(Policy::clone(&self.fleet.policy()), emptied.into_iter().collect());
        self.keep_leading_for(random.u32(1..20)).await;
        if old.increase(1) != Err(Refusal::Gone) || old.is_listed() {
            self.model.world().referee.violation(format_args!("a dropped group is still served"));
        }

        self.entry.cloud = Arc::new(self.model.clone());
        if let Some(number) = successor {
            (self.entry.name, self.entry.prefix) = (format!("c{number}"), Some(format!("c{number}")));
        }
        self.fleet.reload(Policy::clone(&self.fleet.policy()), vec![self.entry.clone()]);
        while !self.fleet.group(&self.group_id()).is_some_and(|group| group.is_listed()) {
            self.keep_leading_for(1).await;
        }
        self.check_that_work_was_finished(&old, since);
    }

    /// A dropped group gives up its work only once it is frozen, having gone unread for minutes.
    fn check_that_work_was_finished(&self, dropped: &Group, since: u64) {
        let records = self.fleet.events().after(since, Some(dropped.id()));
        let undone = records.iter().position(|record| {
            matches!(record.event, Event::LaunchesFailed { .. } | Event::DeleteAbandoned { .. })
                && record.text.contains(&Refusal::Gone.to_string())
        });
        let Some(undone) = undone else { return };
        let referee = &mut self.model.world().referee;
        if records[..undone].iter().any(|record| matches!(record.event, Event::Frozen(true))) {
            referee.counts.unfinished_drops += 1;
        } else {
            referee.violation(format_args!("it ended with work undone: {}", records[undone].text));
        }
    }

    /// The autoscaler goes on with its loops meanwhile.
    async fn keep_leading_for(&self, seconds: u32) {
        for _ in 0..seconds {
            sleep(Duration::from_secs(1)).await;
            self.fleet.refresh(None).await;
        }
    }
}
