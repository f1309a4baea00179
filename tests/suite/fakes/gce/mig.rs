//! One managed instance group. Time moves it on whenever it is looked at.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{LINKS, PROJECT, REGION, ZONES};
use crate::fakes::{GroupSpec, Shortage, Truth};

const BOOT_TIME: Duration = Duration::from_millis(300);
const SHUTDOWN_TIME: Duration = Duration::from_millis(300);

pub struct Mig {
    pub name: String,
    /// `zones/Z` or `regions/R`.
    pub location: String,
    pub base_name: String,
    /// The path that follows `/compute/v1/`.
    pub template: String,
    /// Top-level fields that replace the usual ones. A null removes one.
    pub fields: Value,
    pub min: u32,
    pub max: u32,
    pub limit: Option<(u32, Shortage)>,
    /// While set, VMs that are being deleted stay so.
    pub stuck_deleting: bool,
    /// While set, a VM that waits for capacity is listed with a name but no URL.
    pub queues: bool,
    /// While set, a VM that has had to wait stays `CREATING` once it runs, and keeps the error from its wait.
    pub keeps_old_errors: bool,
    /// Takes the other reading of Google's reference: a delete holds only URLs, also for queued VMs.
    pub deletes_only_by_url: bool,
    /// A write that would take the target size above this is refused whole.
    pub quota: Option<usize>,
    /// The names in each createInstances call that was carried out.
    pub creations: Vec<Vec<String>>,
    pub failure_shown_at: Option<Instant>,
    pub(super) writes: usize,
    vms: BTreeMap<String, Vm>,
    pending: VecDeque<(Instant, Change)>,
    victims: Vec<String>,
    serial: usize,
}

struct Vm {
    zone: &'static str,
    phase: Phase,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Creating,
    /// Still creating, since a group keeps trying.
    Failed(Shortage),
    /// Running, but still with the error from its wait.
    Recovered(Shortage),
    Running,
    /// Made by a rolling update, on top of the target size.
    Surge,
    Standby(Standby),
    Deleting,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standby {
    Stopped,
    Suspended,
}

pub enum Change {
    Create(Vec<String>),
    Resize(usize),
    Delete(Vec<String>),
}

impl Mig {
    pub fn new(spec: &GroupSpec) -> Self {
        let mut mig = Self {
            name: spec.name.clone(),
            location: format!("zones/{}", ZONES[spec.zone]),
            base_name: spec.name.clone(),
            template: format!("projects/{PROJECT}/global/instanceTemplates/{}", spec.name),
            fields: json!({}),
            min: spec.min,
            max: spec.max,
            limit: spec.limit,
            stuck_deleting: false,
            queues: false,
            keeps_old_errors: false,
            deletes_only_by_url: false,
            quota: None,
            creations: Vec::new(),
            failure_shown_at: None,
            writes: 0,
            vms: BTreeMap::new(),
            pending: VecDeque::new(),
            victims: Vec::new(),
            serial: 0,
        };
        mig.apply(Change::Resize(spec.size as usize), Instant::now() - BOOT_TIME);
        mig.advance();
        mig
    }

    /// Spreads the VMs that it launches from now on over the region.
    pub fn make_regional(&mut self, redistribution: &str) {
        self.location = format!("regions/{REGION}");
        let zones = ZONES.iter().rev().map(|zone| json!({"zone": format!("{LINKS}/projects/{PROJECT}/zones/{zone}")}));
        self.fields["distributionPolicy"] = json!({"zones": zones.collect::<Vec<_>>(), "targetShape": "EVEN"});
        self.fields["updatePolicy"] = json!({"type": "OPPORTUNISTIC", "instanceRedistributionType": redistribution});
    }

    pub fn is_regional(&self) -> bool {
        self.location.starts_with("regions/")
    }

    pub fn make_bulk(&mut self) {
        self.fields["targetSizePolicy"] = json!({"mode": "BULK"});
    }

    pub(super) fn is_bulk(&self) -> bool {
        self.fields["targetSizePolicy"]["mode"] == "BULK"
    }

    pub(super) fn is_creating_in_bulk(&self) -> bool {
        self.is_bulk() && self.count(Phase::is_waiting) > 0
    }

    /// Begins a rolling update that has got as far as making `surge` replacements.
    pub fn begin_update(&mut self, surge: usize) {
        self.fields["updatePolicy"] = json!({"type": "PROACTIVE", "maxSurge": {"fixed": surge, "calculated": surge}});
        for index in 0..surge {
            self.add(format!("{}-new{index}", self.base_name), Phase::Surge, Instant::now());
        }
    }

    pub fn is_paginated(&self) -> bool {
        self.fields["listManagedInstancesResults"] == "PAGINATED"
    }

    pub fn size_limit(&self) -> usize {
        1000 << (usize::from(self.is_regional()) + usize::from(self.is_paginated()))
    }

    pub fn id(&self) -> String {
        format!("{LINKS}/projects/{PROJECT}/{}/instanceGroups/{}", self.location, self.name)
    }

    /// Adds a running VM, and gives its providerID.
    pub fn add_running(&mut self, name: &str) -> String {
        self.add(name.into(), Phase::Running, Instant::now())
    }

    pub fn add_standby(&mut self, name: &str, standby: Standby) -> String {
        self.add(name.into(), Phase::Standby(standby), Instant::now())
    }

    /// Takes a VM out of the group, and leaves it running.
    /// Preempts every VM. The group makes each again under its name, if its limit allows.
    pub fn preempt_all(&mut self) {
        self.vms.values_mut().for_each(|vm| (vm.phase, vm.since) = (Phase::Creating, Instant::now()));
    }

    pub fn abandon(&mut self, id: &str) {
        self.vms.remove(last_segment(id)).unwrap();
    }

    /// Deletes a VM as someone else would, once `lag` has passed.
    pub fn delete(&mut self, id: &str, lag: Duration) {
        self.schedule(Change::Delete(vec![last_segment(id).into()]), lag);
    }

    pub(super) fn schedule(&mut self, change: Change, lag: Duration) {
        self.pending.push_back((Instant::now() + lag, change));
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.vms.contains_key(name)
    }

    pub(super) fn is_queued(&self, name: &str) -> bool {
        self.queues && self.vms.get(name).is_some_and(|vm| vm.phase.is_waiting())
    }

    pub(super) fn can_delete(&self, name: &str) -> bool {
        self.vms.get(name).is_some_and(|vm| vm.phase != Phase::Deleting)
    }

    pub(super) fn advance(&mut self) -> &mut Self {
        let now = Instant::now();
        while let Some((due, change)) = self.pending.pop_front_if(|(due, _)| *due <= now) {
            self.apply(change, due);
        }
        self.vms.retain(|_, vm| vm.phase != Phase::Deleting || self.stuck_deleting || now < vm.since + SHUTDOWN_TIME);
        let mut running = self.count(|phase| matches!(phase, Phase::Running | Phase::Recovered(_)));
        let whole_bulk = if self.is_bulk() { self.target_size() } else { 0 };
        for vm in self.vms.values_mut() {
            if vm.phase.is_waiting() && now >= vm.since + BOOT_TIME {
                let needed = whole_bulk.max(running + 1);
                if let Some((_, shortage)) = self.limit.filter(|(stock, _)| needed > *stock as usize) {
                    vm.phase = Phase::Failed(shortage);
                    self.failure_shown_at.get_or_insert(vm.since + BOOT_TIME);
                } else {
                    vm.phase = match vm.phase {
                        Phase::Failed(shortage) if self.keeps_old_errors => Phase::Recovered(shortage),
                        _ => Phase::Running,
                    };
                    running += 1;
                }
            }
        }
        self
    }

    fn apply(&mut self, change: Change, at: Instant) {
        match change {
            Change::Create(names) => {
                for name in &names {
                    self.add(name.clone(), Phase::Creating, at);
                }
                self.creations.push(names);
            }
            Change::Resize(size) => {
                for _ in self.target_size()..size {
                    let base = self.base_name.trim_end_matches(['#', '-']);
                    self.add(format!("{base}-{:04}", self.serial), Phase::Creating, at);
                }
                let surplus = self.target_size() - size;
                for (name, vm) in self.vms.iter_mut().filter(|(_, vm)| vm.phase.is_targeted()).take(surplus) {
                    self.victims.push(vm.provider_id(name));
                    (vm.phase, vm.since) = (Phase::Deleting, at);
                }
            }
            Change::Delete(names) => {
                for name in names {
                    if let Some(vm) = self.vms.get_mut(&name).filter(|vm| vm.phase != Phase::Deleting) {
                        (vm.phase, vm.since) = (Phase::Deleting, at);
                    }
                }
            }
        }
    }

    fn add(&mut self, name: String, phase: Phase, since: Instant) -> String {
        let own = ZONES.into_iter().find(|zone| self.location.ends_with(zone));
        let vm = Vm { zone: own.unwrap_or(ZONES[self.serial % ZONES.len()]), phase, since };
        let id = vm.provider_id(&name);
        self.serial += 1;
        self.vms.insert(name, vm);
        id
    }

    fn count(&self, wanted: impl Fn(Phase) -> bool) -> usize {
        self.vms.values().filter(|vm| wanted(vm.phase)).count()
    }

    pub(super) fn target_size(&self) -> usize {
        self.count(Phase::is_targeted)
    }

    pub(super) fn truth(&self) -> Truth {
        let machines = self.vms.iter().filter(|(_, vm)| vm.phase == Phase::Running);
        Truth {
            size: self.target_size() as u32,
            machines: machines.map(|(name, vm)| vm.provider_id(name)).collect(),
            victims: self.victims.clone(),
            writes: self.writes,
        }
    }

    pub(super) fn to_json(&self) -> Value {
        let template = format!("{LINKS}/{}", self.template);
        let changing = self.count(|phase| !matches!(phase, Phase::Running | Phase::Standby(_)));
        let mut body = json!({
            "kind": "compute#instanceGroupManager",
            "id": "9072206937951854043",
            "name": self.name,
            "selfLink": self.id().replace("/instanceGroups/", "/instanceGroupManagers/"),
            "instanceGroup": self.id(),
            "baseInstanceName": self.base_name,
            "instanceTemplate": template,
            "versions": [{"instanceTemplate": template, "targetSize": {"calculated": self.target_size()}}],
            "targetSize": self.target_size(),
            "targetStoppedSize": self.count(|phase| phase == Phase::Standby(Standby::Stopped)),
            "targetSuspendedSize": self.count(|phase| phase == Phase::Standby(Standby::Suspended)),
            "status": {"isStable": changing == 0, "versionTarget": {"isReached": self.count(|phase| phase == Phase::Surge) == 0}},
            "listManagedInstancesResults": "PAGELESS",
            "standbyPolicy": {"mode": "MANUAL"},
            "updatePolicy": {"type": "OPPORTUNISTIC", "minimalAction": "REPLACE"},
        });
        if self.is_bulk() {
            let mut operation = json!({"inProgress": self.is_creating_in_bulk()});
            // The last check outlives the wait.
            if let Some((_, shortage)) = self.limit.filter(|_| self.failure_shown_at.is_some()) {
                let (code, message) = error_of(shortage, &self.location);
                operation["lastProgressCheck"] = json!({"error": {"errors": [{"code": code, "message": message}]}});
            }
            body["status"]["bulkInstanceOperation"] = operation;
        }
        body[if self.is_regional() { "region" } else { "zone" }] =
            json!(format!("{LINKS}/projects/{PROJECT}/{}", self.location));
        let fields = body.as_object_mut().unwrap();
        fields.extend(self.fields.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        body
    }

    /// The entries of listManagedInstances from `skip` on.
    pub(super) fn instances(&self, skip: usize) -> impl Iterator<Item = Value> {
        self.vms.iter().skip(skip).map(|(name, vm)| vm.to_json(name, self))
    }
}

impl Phase {
    fn is_targeted(self) -> bool {
        self.is_waiting() || matches!(self, Self::Recovered(_) | Self::Running)
    }

    fn is_waiting(self) -> bool {
        matches!(self, Self::Creating | Self::Failed(_))
    }
}

impl Vm {
    fn provider_id(&self, name: &str) -> String {
        format!("gce://{PROJECT}/{}/{name}", self.zone)
    }

    fn to_json(&self, name: &str, mig: &Mig) -> Value {
        let (action, status, target) = match self.phase {
            phase if phase.is_waiting() && mig.is_bulk() => ("CREATING", Some("PENDING"), "RUNNING"),
            _ if mig.is_queued(name) => ("CREATING", None, "RUNNING"),
            Phase::Creating => ("CREATING", Some("STAGING"), "RUNNING"),
            Phase::Failed(_) => ("CREATING", None, "RUNNING"),
            Phase::Recovered(_) => ("CREATING", Some("RUNNING"), "RUNNING"),
            Phase::Surge => ("VERIFYING", Some("RUNNING"), "RUNNING"),
            Phase::Running => ("NONE", Some("RUNNING"), "RUNNING"),
            Phase::Standby(Standby::Stopped) => ("NONE", Some("TERMINATED"), "STOPPED"),
            Phase::Standby(Standby::Suspended) => ("NONE", Some("SUSPENDED"), "SUSPENDED"),
            Phase::Deleting => ("DELETING", Some("STOPPING"), "DELETED"),
        };
        let zone = format!("zones/{}", self.zone);
        let mut body = json!({"name": name, "currentAction": action, "targetStatus": target});
        if !mig.is_queued(name) {
            body["instance"] = json!(format!("{LINKS}/projects/{PROJECT}/{zone}/instances/{name}"));
        }
        if let Some(status) = status {
            body["instanceStatus"] = json!(status);
        }
        if let Phase::Failed(shortage) | Phase::Recovered(shortage) = self.phase
            && !mig.is_bulk()
        {
            let (code, cause) = error_of(shortage, &zone);
            let error = json!({"code": code, "message": format!("Instance '{name}' creation failed: {cause}")});
            body["lastAttempt"] = json!({"errors": {"errors": [error]}});
        }
        body
    }
}

/// A code and a message.
pub(super) fn error_of(shortage: Shortage, location: &str) -> (&'static str, String) {
    match shortage {
        Shortage::Stockout => (
            "ZONE_RESOURCE_POOL_EXHAUSTED",
            format!(
                "The zone 'projects/{PROJECT}/{location}' does not have enough resources available to fulfill the request."
            ),
        ),
        Shortage::Quota => ("QUOTA_EXCEEDED", format!("Quota 'CPUS' exceeded.  Limit: 24.0 in region {REGION}.")),
        Shortage::Misconfigured => {
            ("RESOURCE_NOT_FOUND", format!("The resource 'projects/{PROJECT}/global/images/missing' was not found"))
        }
    }
}

pub fn last_segment(link: &str) -> &str {
    link.rsplit('/').next().unwrap()
}
