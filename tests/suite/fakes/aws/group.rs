//! An Auto Scaling group, which works towards its desired capacity by itself.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{TEMPLATE_TAG, launching::Launch};
use crate::fakes::Truth;

/// How long each stage of a launch or a termination takes.
const STAGE: Duration = Duration::from_millis(150);
const RETRY_FAILED_LAUNCH: Duration = Duration::from_secs(2);
const ACTIVITIES_KEPT: usize = 1000;

/// The stage before a launch's instance shows in any description.
const UNLISTED: &str = "";

#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub zones: Vec<String>,
    pub tags: BTreeMap<String, String>,
    pub suspended: Vec<&'static str>,
    /// The rest of its description, such as `LaunchTemplate` or `Status`.
    pub fields: Value,
    pub machines: Vec<Machine>,
    /// The weight of machines launched from now on, if the group has weights.
    pub weight: Option<u32>,
    /// Launches beyond this many machines fail with this message.
    pub limit: Option<(u32, String)>,
    /// `LaunchInstances` fails in these zones, with these messages.
    pub sold_out_zones: BTreeMap<String, String>,
    /// No document says that `LaunchInstances` raises the desired capacity.
    pub capacity_ignores_launches: bool,
    /// Every `LaunchInstances` that was carried out.
    pub launches: Vec<Launch>,
    /// Machines stop in this state, as if a lifecycle hook had not been answered.
    pub stall_at: Option<&'static str>,
    /// How long after a resize its launches succeed or fail.
    pub launch_delay: Duration,
    /// How long the group puts up with too many machines before it picks one to remove.
    pub scale_in_delay: Duration,
    /// Every capacity that `SetDesiredCapacity` asked for, whatever came of it.
    pub resizes: Vec<u32>,
    /// Every instance that a terminate named, whatever came of it.
    pub terminates: Vec<String>,
    pub(super) victims: Vec<String>,
    /// Newest first.
    pub(super) activities: VecDeque<Activity>,
    pub(super) first_failure: Option<Instant>,
    pub(super) skew: SignedDuration,
    /// What reads show, and until when.
    earlier: Option<(Instant, Box<Group>)>,
    next_launch: Instant,
    over_capacity_since: Option<Instant>,
}

#[derive(Clone)]
pub struct Machine {
    pub id: String,
    pub zone: String,
    pub state: &'static str,
    pub weight: Option<u32>,
    /// While set, it cannot be terminated.
    pub is_busy: bool,
    pub is_protected: bool,
    since: Instant,
}

#[derive(Clone)]
pub(super) struct Activity {
    pub id: u64,
    pub description: String,
    pub cause: &'static str,
    pub status: &'static str,
    pub message: Option<String>,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
}

impl Machine {
    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    pub(super) fn is_listed(&self) -> bool {
        self.state != UNLISTED
    }

    fn counts(&self) -> bool {
        matches!(self.state, UNLISTED | "InService") || self.state.starts_with("Pending")
    }

    pub(super) fn units(&self) -> u32 {
        self.weight.unwrap_or(1)
    }
}

impl Group {
    pub(super) fn new(name: &str, zone: &str, skew: SignedDuration) -> Self {
        let template = json!({"LaunchTemplateId": format!("lt-{name}"), "LaunchTemplateName": name, "Version": "1"});
        Self {
            name: name.into(),
            min: 0,
            max: 0,
            desired: 0,
            zones: vec![zone.into()],
            tags: BTreeMap::new(),
            suspended: Vec::new(),
            fields: json!({"LaunchTemplate": template}),
            machines: Vec::new(),
            weight: None,
            limit: None,
            sold_out_zones: BTreeMap::new(),
            capacity_ignores_launches: false,
            launches: Vec::new(),
            stall_at: None,
            launch_delay: STAGE,
            scale_in_delay: STAGE,
            resizes: Vec::new(),
            terminates: Vec::new(),
            victims: Vec::new(),
            activities: VecDeque::new(),
            first_failure: None,
            skew,
            earlier: None,
            next_launch: Instant::now(),
            over_capacity_since: None,
        }
    }

    pub fn tag(&mut self, key: &str, value: &str) -> &mut Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    pub fn template_tag(&mut self, suffix: &str, value: &str) -> &mut Self {
        self.tag(&format!("{TEMPLATE_TAG}/{suffix}"), value)
    }

    /// Protects the machines that it has from scale-in. Later ones are not.
    pub fn protect(&mut self) -> &mut Self {
        self.machines.iter_mut().for_each(|machine| machine.is_protected = true);
        self
    }

    /// Launches a machine above the desired capacity, as an instance refresh does before it removes the old one.
    pub fn refresh_one(&mut self) {
        self.scale_in_delay = Duration::MAX;
        self.launch();
        self.activities[0].cause = "an instance was launched in response to an instance refresh";
    }

    /// Takes a machine away and replaces it, with no change to the desired capacity.
    pub fn evict(&mut self, index: usize) {
        self.terminate(index);
        self.launch();
    }

    /// Moves the launch template into a mixed-instances policy with these overrides.
    pub fn mix(&mut self, overrides: Value) -> &mut Self {
        let template = self.fields["LaunchTemplate"].take();
        self.fields["MixedInstancesPolicy"] =
            json!({"LaunchTemplate": {"LaunchTemplateSpecification": template, "Overrides": overrides}});
        self
    }

    /// Adds a machine in this lifecycle state, at once and whatever the desired capacity.
    pub fn add_machine(&mut self, state: &'static str) -> &mut Machine {
        let (id, zone) = (format!("i-{:017x}", serial()), self.zones[self.machines.len() % self.zones.len()].clone());
        let (weight, is_protected) = (self.weight, self.fields["NewInstancesProtectedFromScaleIn"] == true);
        self.machines.push(Machine { id, zone, state, weight, is_busy: false, is_protected, since: Instant::now() });
        self.machines.last_mut().unwrap()
    }

    /// Begins a launch, whatever the limit and the desired capacity. Its instance is not listed at first.
    pub fn launch(&mut self) {
        let description = format!("Launching a new EC2 instance: {}", self.add_machine(UNLISTED).id);
        self.record(description, "PreInService", None);
    }

    /// The same in a zone of the caller's choice. Gives the instance's id.
    pub(super) fn launch_in(&mut self, zone: &str) -> String {
        self.launch();
        let machine = self.machines.last_mut().unwrap();
        machine.zone = zone.into();
        machine.id.clone()
    }

    pub(super) fn counted(&self) -> u32 {
        self.machines.iter().filter(|machine| machine.counts()).count() as u32
    }

    /// Keeps the launch that [`Group::launch`] begins out of every description until `stall_at` is cleared.
    pub fn launch_unseen(&mut self) {
        self.stall_at = Some(UNLISTED);
        self.launch();
    }

    pub(super) fn start_with(&mut self, size: u32) {
        self.desired = size;
        for _ in 0..self.limit.as_ref().map_or(size, |(machines, _)| size.min(*machines)) {
            self.add_machine("InService");
        }
        self.launch_what_is_missing();
    }

    pub(super) fn truth(&self) -> Truth {
        Truth {
            size: self.desired,
            machines: self.machines.iter().filter(|m| m.counts() && m.is_listed()).map(Machine::provider_id).collect(),
            victims: self.victims.clone(),
            writes: self.resizes.len() + self.launches.len() + self.terminates.len(),
        }
    }

    /// The group as reads show it.
    pub(super) fn visible(&self) -> &Self {
        self.earlier.as_ref().filter(|(until, _)| Instant::now() < *until).map_or(self, |(_, earlier)| earlier)
    }

    /// To be called before a write, which reads then do not show for `lag`.
    pub(super) fn hide_changes_for(&mut self, lag: Duration) {
        if !lag.is_zero() && self.earlier.is_none() {
            self.earlier = Some((Instant::now() + lag, Box::new(self.clone())));
        }
    }

    pub(super) fn set_desired(&mut self, desired: u32) {
        (self.desired, self.next_launch) = (desired, Instant::now() + self.launch_delay);
    }

    pub(super) fn terminate(&mut self, index: usize) {
        let machine = &mut self.machines[index];
        if !machine.state.starts_with("Terminating") {
            (machine.state, machine.since) = ("Terminating", Instant::now());
            let id = machine.id.clone();
            self.end_activity_of(&id, "Cancelled");
            self.record(format!("Terminating EC2 instance: {id}"), "InProgress", None);
        }
    }

    pub(super) fn tick(&mut self) {
        self.earlier.take_if(|(until, _)| *until <= Instant::now());
        self.advance_machines();
        if self.next_launch <= Instant::now() && !self.suspended.contains(&"Launch") {
            self.launch_what_is_missing();
        }
        if !self.suspended.contains(&"Terminate") {
            self.remove_what_is_surplus();
        }
    }

    fn capacity(&self) -> u32 {
        self.machines.iter().filter(|machine| machine.counts()).map(Machine::units).sum()
    }

    fn advance_machines(&mut self) {
        let (now, mut finished) = (Instant::now(), Vec::new());
        self.machines.retain_mut(|machine| {
            if Some(machine.state) == self.stall_at || now < machine.since + STAGE {
                return true;
            }
            let next = match (machine.state, self.stall_at) {
                (UNLISTED, _) => Some("Pending"),
                ("Pending", Some(hook @ "Pending:Wait")) | ("Terminating", Some(hook @ "Terminating:Wait")) => {
                    Some(hook)
                }
                ("Pending" | "Pending:Wait", _) => Some("InService"),
                ("Terminating" | "Terminating:Wait", _) => None,
                _ => return true,
            };
            if matches!(next, None | Some("InService")) {
                finished.push(machine.id.clone());
            }
            (machine.state, machine.since) = (next.unwrap_or(machine.state), now);
            next.is_some()
        });
        finished.iter().for_each(|id| self.end_activity_of(id, "Successful"));
    }

    fn launch_what_is_missing(&mut self) {
        let missing = self.desired.saturating_sub(self.capacity()).div_ceil(self.weight.unwrap_or(1));
        if missing == 0 {
            return;
        }
        let possible =
            self.limit.as_ref().map_or(missing, |(limit, _)| missing.min(limit.saturating_sub(self.counted())));
        (0..possible).for_each(|_| self.launch());
        if let Some((_, message)) = self.limit.clone().filter(|_| possible < missing) {
            self.record(format!("Launching a new EC2 instance.  Status Reason: {message}"), "Failed", Some(message));
            self.next_launch = Instant::now() + RETRY_FAILED_LAUNCH;
            let shown_at = self.earlier.as_ref().map_or(Instant::now(), |(until, _)| *until);
            self.first_failure.get_or_insert(shown_at);
        }
    }

    /// Takes the oldest machine, which is the likeliest to be busy.
    fn remove_what_is_surplus(&mut self) {
        let surplus = self.capacity().saturating_sub(self.desired);
        let victim = self.machines.iter().position(|it| it.counts() && !it.is_protected && it.units() <= surplus);
        let Some(victim) = victim else {
            self.over_capacity_since = None;
            return;
        };
        if self.over_capacity_since.get_or_insert_with(Instant::now).elapsed() >= self.scale_in_delay {
            self.victims.push(self.machines[victim].provider_id());
            self.terminate(victim);
        }
    }

    fn record(&mut self, description: String, status: &'static str, message: Option<String>) {
        let start = Timestamp::now() + self.skew;
        // AWS cuts the end time to the second, so it can precede the start.
        let end = (status == "Failed").then(|| Timestamp::from_second(start.as_second()).unwrap());
        let cause = "there was a difference between desired and actual capacity";
        self.activities.push_front(Activity { id: serial(), description, cause, status, message, start, end });
        self.activities.truncate(ACTIVITIES_KEPT);
    }

    fn end_activity_of(&mut self, instance: &str, status: &'static str) {
        let unfinished = |activity: &&mut Activity| activity.end.is_none() && activity.description.ends_with(instance);
        if let Some(activity) = self.activities.iter_mut().find(unfinished) {
            (activity.status, activity.end) = (status, Some(Timestamp::now() + self.skew));
        }
    }
}

/// Unique across fakes, as ids are across accounts.
fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
