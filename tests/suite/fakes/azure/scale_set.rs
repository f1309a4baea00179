//! How a scale set behaves.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{FakeAzure, RESOURCE_GROUP, SUBSCRIPTION, api::Refusal, documents};
use crate::fakes::{Backend, GroupSpec, Shape, Shortage, Truth};

pub const TEMPLATE_TAG: &str = "k8s.io_cluster-autoscaler_node-template_";

const OPERATION_TIME: Duration = Duration::from_millis(300);
/// How long reads go on showing a set as it was before a write.
const READ_LAG: Duration = Duration::from_millis(100);
const MOST_VMS: u64 = 1000;

/// A code and a message.
pub type Words = (&'static str, &'static str);

pub struct ScaleSet {
    pub name: String,
    pub vm_size: String,
    pub zones: Vec<String>,
    pub tags: BTreeMap<String, String>,
    pub flexible: bool,
    /// Merged over the set's document.
    pub overlay: Value,
    /// A PATCH to a higher capacity than this is refused whole.
    pub quota: Option<u32>,
    /// Whether the size is an isolated one, which cannot be deleted by force.
    pub isolated: bool,
    /// Its deletes are answered 200, which Azure documents beside 202.
    pub deletes_with_ok: bool,
    /// While set, no operation ends.
    pub stalled: bool,
    /// It is not known whether a delete lowers the capacity as it begins or as it ends.
    pub lowers_capacity_last: bool,
    pub read_lag: Duration,
    /// How the next operations end, if not by running their course.
    pub endings: VecDeque<Ending>,
    pub writes: Vec<Write>,
    pub failure_shown_at: Option<Instant>,
    pub model: Model,
    limit: Option<(u32, Shortage)>,
    /// What reads show instead of `model`, and since when.
    stale: Option<(Model, Instant)>,
    next_vm: u32,
    victims: Vec<String>,
    open: Vec<Operation>,
    /// By the operation's number: `None` until it ends.
    outcomes: Vec<Option<Ending>>,
}

/// What writes change.
#[derive(Clone, Default)]
pub struct Model {
    pub capacity: u32,
    /// The ETag. Only a PATCH changes it here, since it is not known that anything else does.
    pub revision: u32,
    pub provisioning_state: &'static str,
    pub vms: BTreeMap<u32, Provisioning>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Provisioning {
    Creating,
    Succeeded,
    Deallocated,
    Deleting,
    Failed { cause: Words, power: Option<&'static str> },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Succeeded,
    Preempted,
    /// As a scripted ending, it leaves no trace of the write.
    Failed(Words),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Patch { body: Value, if_match: Option<String> },
    Delete { names: Vec<String>, force: bool },
}

struct Operation {
    number: usize,
    due: Instant,
    /// The VMs that it makes.
    launches: Vec<u32>,
    /// The VMs that it deletes, and what they were before.
    deletes: Vec<(u32, Provisioning)>,
}

impl ScaleSet {
    pub fn new(spec: &GroupSpec) -> Self {
        let encode = |key: &str| key.replace('_', "~2").replace('/', "_");
        let labels = spec.labels.iter().map(|(key, value)| (format!("label_{}", encode(key)), value.clone()));
        let taints = spec.taints.iter().map(|taint| {
            let (key, rest) = taint.split_once('=').unwrap();
            (format!("taint_{}", encode(key)), rest.to_owned())
        });
        let tags = labels.chain(taints).map(|(name, value)| (format!("{TEMPLATE_TAG}{name}"), value));
        let mut set = Self {
            name: spec.name.clone(),
            vm_size: if spec.shape == Shape::Small { "Standard_D2s_v5" } else { "Standard_D4s_v5" }.into(),
            zones: vec![(spec.zone + 1).to_string()],
            tags: tags.chain([("aks-managed-poolName".into(), spec.name.clone())]).collect(),
            flexible: false,
            overlay: json!({}),
            quota: None,
            isolated: false,
            deletes_with_ok: false,
            stalled: false,
            lowers_capacity_last: false,
            read_lag: READ_LAG,
            endings: VecDeque::new(),
            writes: Vec::new(),
            failure_shown_at: None,
            model: Model { revision: 1, ..Model::default() },
            limit: spec.limit,
            stale: None,
            next_vm: 0,
            victims: Vec::new(),
            open: Vec::new(),
            outcomes: Vec::new(),
        };
        set.grow_at_once(spec.size);
        set
    }

    /// Another writer's scale-up, already finished.
    pub fn grow_at_once(&mut self, count: u32) {
        let launches = self.add_vms(count);
        self.model.capacity += count;
        self.model.revision += 1;
        let ending = self.boot(&launches, Instant::now());
        self.model.provisioning_state = if ending == Ending::Succeeded { "Succeeded" } else { "Failed" };
    }

    /// A spot eviction under the Delete policy.
    pub fn evict(&mut self, vm: u32) {
        self.model.vms.remove(&vm).unwrap();
        self.model.capacity -= 1;
    }

    pub fn open_operations(&self) -> usize {
        self.open.len()
    }

    /// The capacity that each PATCH asked for.
    pub fn patches(&self) -> Vec<u64> {
        let capacity = |write: &Write| match write {
            Write::Patch { body, .. } => body["sku"]["capacity"].as_u64(),
            Write::Delete { .. } => None,
        };
        self.writes.iter().filter_map(capacity).collect()
    }

    pub fn truth(&self) -> Truth {
        let launched = self.model.vms.iter().filter(|(_, vm)| vm.has_launched());
        Truth {
            size: self.model.capacity,
            machines: launched.map(|(vm, _)| self.provider_id(*vm)).collect(),
            victims: self.victims.clone(),
            writes: self.writes.len(),
        }
    }

    pub fn provider_id(&self, vm: u32) -> String {
        format!("azure://{}", self.vm_id(vm, &RESOURCE_GROUP.to_lowercase()))
    }

    pub fn vm_id(&self, vm: u32, group: &str) -> String {
        let set = if self.flexible { String::new() } else { format!("/virtualMachineScaleSets/{}", self.name) };
        let name = self.instance_id(vm);
        format!(
            "/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}\
             /providers/Microsoft.Compute{set}/virtualMachines/{name}"
        )
    }

    pub fn instance_id(&self, vm: u32) -> String {
        if self.flexible { format!("{}_{vm:08x}", self.name) } else { vm.to_string() }
    }

    fn vm_called(&self, name: &str) -> Option<u32> {
        let vm = if self.flexible { u32::from_str_radix(name.rsplit_once('_')?.1, 16) } else { name.parse() }.ok()?;
        (self.model.vms.contains_key(&vm) && self.instance_id(vm).eq_ignore_ascii_case(name)).then_some(vm)
    }

    /// What a read shows.
    pub fn visible(&self) -> &Model {
        self.stale.as_ref().filter(|(_, since)| since.elapsed() < self.read_lag).map_or(&self.model, |(old, _)| old)
    }

    pub fn outcome(&self, operation: usize) -> Option<Option<Ending>> {
        self.outcomes.get(operation).copied()
    }

    /// Gives the operation's number.
    pub fn patch(&mut self, body: &Value, if_match: Option<&str>) -> Result<usize, Refusal> {
        if if_match.is_some_and(|etag| etag != documents::etag(&self.model)) {
            return Err(Refusal::new(412, ("PreconditionFailed", "The ETag does not match the resource's.")));
        }
        let capacity = body["sku"]["capacity"].as_u64().filter(|capacity| *capacity <= MOST_VMS);
        let capacity = capacity.ok_or(Refusal::new(400, ("InvalidParameter", "sku.capacity is not valid.")))? as u32;
        if self.quota.is_some_and(|quota| capacity > quota) {
            self.failure_shown_at.get_or_insert_with(Instant::now);
            return Err(Refusal::new(409, FakeAzure::words_for(Shortage::Quota)));
        }
        self.start_lagging();
        self.model.revision += u32::from(capacity != self.model.capacity);
        self.model.capacity = capacity;

        // The newest resize takes over the launches of those before it.
        let mut launches = Vec::new();
        for older in self.open.extract_if(.., |operation| !operation.launches.is_empty()) {
            self.outcomes[older.number] = Some(Ending::Preempted);
            launches.extend(older.launches);
        }
        let counted =
            self.model.vms.iter().filter(|(_, vm)| self.lowers_capacity_last || **vm != Provisioning::Deleting);
        let counted: Vec<u32> = counted.map(|(vm, _)| *vm).collect();
        for vm in counted.iter().skip(capacity as usize) {
            self.victims.push(self.provider_id(*vm));
            self.model.vms.remove(vm);
        }
        launches.extend(self.add_vms(capacity.saturating_sub(counted.len() as u32)));
        Ok(self.begin(launches, Vec::new()))
    }

    /// Gives the operation's number.
    pub fn delete(&mut self, names: &[String], force: bool) -> Result<usize, Refusal> {
        if force && self.isolated {
            return Err(Refusal::new(409, ("OperationNotAllowed", "ForceDeletion is not supported on this VM size.")));
        }
        let unknown =
            ("InvalidParameter", "The provided instanceId is not an active Virtual Machine Scale Set VM instanceId.");
        let vms: Option<Vec<_>> = names.iter().map(|name| self.vm_called(name)).collect();
        let vms = vms.filter(|vms| !vms.is_empty()).ok_or(Refusal::new(400, unknown))?;
        self.start_lagging();
        let marked = vms.into_iter().map(|vm| (vm, self.model.vms.insert(vm, Provisioning::Deleting).unwrap()));
        let deletes: Vec<_> = marked.filter(|(_, before)| *before != Provisioning::Deleting).collect();
        self.model.capacity -= if self.lowers_capacity_last { 0 } else { deletes.len() as u32 };
        Ok(self.begin(Vec::new(), deletes))
    }

    /// Ends the operations whose time has come.
    pub fn advance(&mut self) {
        let now = Instant::now();
        let due: Vec<_> = self.open.extract_if(.., |operation| !self.stalled && operation.due <= now).collect();
        for operation in due {
            let ending = match self.endings.pop_front() {
                None | Some(Ending::Succeeded) => self.carry_out(&operation),
                Some(ending) => {
                    self.undo(&operation);
                    ending
                }
            };
            self.outcomes[operation.number] = Some(ending);
            if self.open.is_empty() {
                self.model.provisioning_state =
                    if matches!(ending, Ending::Failed(_)) { "Failed" } else { "Succeeded" };
            }
        }
    }

    fn start_lagging(&mut self) {
        self.stale = Some((self.visible().clone(), Instant::now()));
    }

    fn add_vms(&mut self, count: u32) -> Vec<u32> {
        let added = self.next_vm..self.next_vm + count;
        self.next_vm = added.end;
        self.model.vms.extend(added.clone().map(|vm| (vm, Provisioning::Creating)));
        added.collect()
    }

    fn begin(&mut self, launches: Vec<u32>, deletes: Vec<(u32, Provisioning)>) -> usize {
        let number = self.outcomes.len();
        self.outcomes.push(None);
        self.open.push(Operation { number, due: Instant::now() + OPERATION_TIME, launches, deletes });
        self.model.provisioning_state = "Updating";
        number
    }

    fn carry_out(&mut self, operation: &Operation) -> Ending {
        for (vm, _) in &operation.deletes {
            self.model.vms.remove(vm);
            self.model.capacity -= u32::from(self.lowers_capacity_last);
        }
        self.boot(&operation.launches, operation.due)
    }

    fn boot(&mut self, launches: &[u32], at: Instant) -> Ending {
        let mut launched = self.model.vms.values().filter(|vm| vm.has_launched()).count() as u32;
        let mut ending = Ending::Succeeded;
        for vm in launches {
            let Some(state @ Provisioning::Creating) = self.model.vms.get_mut(vm) else { continue };
            if let Some((_, shortage)) = self.limit.filter(|(most, _)| launched >= *most) {
                let cause = FakeAzure::words_for(shortage);
                (*state, ending) = (Provisioning::Failed { cause, power: None }, Ending::Failed(cause));
                self.failure_shown_at.get_or_insert(at);
            } else {
                *state = Provisioning::Succeeded;
                launched += 1;
            }
        }
        ending
    }

    /// The capacity of a resize stays, since it is not known to fall back.
    fn undo(&mut self, operation: &Operation) {
        for vm in &operation.launches {
            self.model.vms.remove(vm);
            self.failure_shown_at.get_or_insert(operation.due);
        }
        self.model.vms.extend(operation.deletes.iter().copied());
        self.model.capacity += if self.lowers_capacity_last { 0 } else { operation.deletes.len() as u32 };
    }
}

impl Provisioning {
    fn has_launched(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed { power: Some("running"), .. })
    }
}
