//! The calls that we make to Resource Manager, each paced and counted.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use http::Method;
use reqwest::{RequestBuilder, Url};
use serde_json::json;

use super::{
    errors,
    limits::{Buckets, Limits, SetLimits, Urgency},
    names::{ResourceGroup, Subscription},
    operation::{self, Monitor},
    scale_set::{Mode, ScaleSet},
    transport::Transport,
};
use crate::cloud::{
    CloudError, Meter, Pacer, Progress, Quiet,
    azure::state,
    http::{
        json::Object,
        reply::{self, Page},
        rest::Reply,
    },
    machines::Entry,
};

/// The versions that the SDK's models describe.
const VERSION: (&str, &str) = ("api-version", "2024-07-01");
const SKUS_VERSION: (&str, &str) = ("api-version", "2021-07-01");

const SETS: &str = "virtualMachineScaleSets";

/// A call's name in metrics, and the right that it needs.
#[derive(Clone, Copy)]
struct Call(&'static str, &'static str);

const LIST_SETS: Call = Call("ListScaleSets", "virtualMachineScaleSets/read on the resource group");
const GET_SET: Call = Call("GetScaleSet", "virtualMachineScaleSets/read on the resource group");
const LIST_SET_VMS: Call =
    Call("ListScaleSetVMs", "virtualMachineScaleSets/virtualMachines/read on the resource group");
const LIST_VMS: Call = Call("ListVMs", "virtualMachines/read on the resource group");
const UPDATE_SET: Call = Call("UpdateScaleSet", "virtualMachineScaleSets/write on the resource group");
const DELETE_VMS: Call = Call("DeleteInstances", "virtualMachineScaleSets/delete/action on the resource group");
const GET_OPERATION: Call = Call("GetOperation", "locations/operations/read on the resource group");
const LIST_SKUS: Call = Call("ListSkus", "skus/read on the subscription");

pub struct Client {
    transport: Transport,
    subscription: Subscription,
    resource_group: ResourceGroup,
    meter: Meter,
    limits: Limits,
}

impl Client {
    pub fn new(transport: Transport, subscription: Subscription, resource_group: ResourceGroup, meter: Meter) -> Self {
        Self { transport, subscription, resource_group, meter, limits: Limits::default() }
    }

    pub fn resource_group(&self) -> &ResourceGroup {
        &self.resource_group
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub fn set_id(&self, name: &str) -> String {
        format!("{}/{SETS}/{name}", self.provider())
    }

    pub fn quiet(&self, set: &ScaleSet, own: &SetLimits) -> Quiet {
        let Limits { reads, writes, gets, updates, deletes, .. } = &self.limits;
        let lists = Pacer::quiet(&self.vm_list_buckets(set, own, Urgency::Fresh).all());
        Quiet {
            growth: Pacer::quiet(&[&own.gets, gets, reads, &own.updates, updates, writes]).max(lists),
            deletes: Pacer::quiet(&[&own.deletes, deletes, writes]),
        }
    }

    /// Leaves out an item that is no scale set with a name.
    pub async fn list_sets(&self) -> Result<Vec<ScaleSet>, CloudError> {
        let buckets = self.limits.list(&self.limits.lists, Urgency::Routine);
        let read = |item: &Object| {
            let skip = |error: &_| self.meter.skipped("scale_sets", item.text("id").as_deref(), error);
            ScaleSet::read(item).inspect_err(skip).ok()
        };
        Ok(self.list(LIST_SETS, buckets, self.url(&[SETS], &[]), is_set, read).await?.0)
    }

    pub async fn get_set(&self, name: &str, own: &SetLimits) -> Result<ScaleSet, CloudError> {
        let request = self.transport.request(Method::GET, self.url(&[SETS, name], &[]))?;
        let buckets = self.limits.read(&self.limits.gets).and_own(&own.gets);
        self.call(GET_SET, buckets, request, |reply| the_set(name, &reply)).await
    }

    pub async fn list_vms(&self, set: &ScaleSet, own: &SetLimits, urgency: Urgency) -> Result<Vec<Entry>, CloudError> {
        let with_view = ("$expand", "instanceView");
        let (call, url) = match set.mode {
            Mode::Uniform => (LIST_SET_VMS, self.url(&[SETS, &set.name, "virtualMachines"], &[with_view])),
            Mode::Flexible => {
                let filter = format!("'virtualMachineScaleSet/id' eq '{}'", self.set_id(&set.name));
                (LIST_VMS, self.url(&["virtualMachines"], &[("$filter", &filter), with_view]))
            }
        };
        let buckets = self.vm_list_buckets(set, own, urgency);
        let is_its_vm = |id: &str| set.vm(id).is_some();
        let (vms, pages) = self.list(call, buckets, url, is_its_vm, |item| Some(state::machine(set, item))).await?;
        own.listed(pages);
        Ok(vms)
    }

    /// What `keep` makes of each thing that is sold in `region`.
    pub async fn list_skus<T>(&self, region: &str, keep: impl Fn(&Object) -> Option<T>) -> Result<Vec<T>, CloudError> {
        let path = format!("/subscriptions/{}/providers/Microsoft.Compute/skus", self.subscription);
        let url = self.transport.url(&path, &[], &[SKUS_VERSION, ("$filter", &format!("location eq '{region}'"))]);
        // A SKU is no resource, so whatever has a resource's id is something else.
        Ok(self.list(LIST_SKUS, self.limits.read(&self.limits.skus), url, |_| false, keep).await?.0)
    }

    /// Sends nothing but the capacity. More of the model would undo other writers' changes, and would need rights on
    /// the subnets and images that it names.
    pub async fn set_capacity(
        &self,
        set: &ScaleSet,
        capacity: u32,
        own: &SetLimits,
    ) -> Result<Option<Monitor>, CloudError> {
        let mut request = self.transport.request(Method::PATCH, self.url(&[SETS, &set.name], &[]))?;
        if let Some(etag) = &set.etag {
            request = request.header(http::header::IF_MATCH, etag);
        }
        let buckets = self.limits.write(&self.limits.updates).and_own(&own.updates);
        self.call(UPDATE_SET, buckets, request.json(&json!({"sku": {"capacity": capacity}})), |reply| {
            if !operation::is_bare_acceptance(&reply) {
                the_set(&set.name, &reply)?;
            }
            Ok(Monitor::of(&reply))
        })
        .await
    }

    pub async fn delete_vms(
        &self,
        set: &ScaleSet,
        names: &[String],
        force: bool,
        own: &SetLimits,
    ) -> Result<Option<Monitor>, CloudError> {
        let url = self.url(&[SETS, &set.name, "delete"], force.then_some(("forceDeletion", "true")).as_slice());
        let request = self.transport.request(Method::POST, url)?.json(&json!({"instanceIds": names}));
        let buckets = self.limits.write(&self.limits.deletes).and_own(&own.deletes);
        self.call(DELETE_VMS, buckets, request, |reply| match operation::is_bare_success(&reply) {
            true => Ok(Monitor::of(&reply)),
            false => Err(reply::unexpected("Azure's acceptance of a delete")),
        })
        .await
    }

    pub async fn progress(&self, monitor: &Monitor) -> Result<Progress, CloudError> {
        let request = self.transport.request(Method::GET, monitor.url()?)?;
        let answer = self.call(GET_OPERATION, self.limits.operation(), request, |reply| monitor.progress(&reply)).await;
        answer.or_else(|error| monitor.progress_from_refusal(error))
    }

    fn provider(&self) -> String {
        let Self { subscription, resource_group, .. } = self;
        format!("/subscriptions/{subscription}/resourceGroups/{resource_group}/providers/Microsoft.Compute")
    }

    fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        self.transport.url(&self.provider(), path, &[&[VERSION], query].concat())
    }

    fn vm_list_buckets<'a>(&'a self, set: &ScaleSet, own: &'a SetLimits, urgency: Urgency) -> Buckets<'a> {
        match set.mode {
            Mode::Uniform => self.limits.list(&self.limits.lists, urgency).and_own(&own.lists),
            Mode::Flexible => self.limits.list(&self.limits.flexible_lists, urgency).and_own(&own.flexible_lists),
        }
    }

    /// What `keep` makes of a list's items, and how many pages it took. `belongs` judges a resource's id.
    async fn list<T>(
        &self,
        call: Call,
        buckets: Buckets<'_>,
        first: Url,
        belongs: impl Fn(&str) -> bool,
        keep: impl Fn(&Object) -> Option<T>,
    ) -> Result<(Vec<T>, u32), CloudError> {
        let pages = AtomicU32::new(0);
        let items = reply::all_pages(|link| async {
            pages.fetch_add(1, Relaxed);
            let url = link.map_or_else(|| Ok(first.clone()), |link| first.join(&link));
            let url = url.map_err(|_| reply::malformed("the link to the next page is not a URL"))?;
            let request = self.transport.request(Method::GET, url)?;
            self.call(call, buckets, request, |reply| page(&reply, &belongs, &keep)).await
        })
        .await?;
        Ok((items, pages.into_inner()))
    }

    async fn call<T>(
        &self,
        Call(name, right): Call,
        buckets: Buckets<'_>,
        request: RequestBuilder,
        read: impl FnOnce(Reply) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let sent = Box::pin(async { read(self.transport.send(request, |refusal| buckets.pause(refusal)).await?) });
        let result = self.meter.call_without_pausing(name, &buckets.all(), sent).await;
        result.map_err(|error| errors::naming_right(error, right))
    }
}

/// Every list has the same form, so only its items show that a page is of the wrong one.
fn page<T>(
    reply: &Reply,
    belongs: impl Fn(&str) -> bool,
    keep: impl Fn(&Object) -> Option<T>,
) -> Result<Page<T>, CloudError> {
    let (document, wrong) = (Object::parse(&reply.body)?, || reply::unexpected("the list that was asked for"));
    let listed = || document.items("value")?.ok_or_else(wrong);
    let is_foreign = |item: Object| item.text("id").is_some_and(|id| is_resource(&id) && !belongs(&id));
    let mut items = listed()?.peekable();
    if items.peek().is_some() && items.all(is_foreign) {
        return Err(wrong());
    }
    Ok(Page { items: listed()?.filter_map(|item| keep(&item)).collect(), next: document.get("nextLink")? })
}

fn the_set(name: &str, reply: &Reply) -> Result<ScaleSet, CloudError> {
    let set = ScaleSet::read(&Object::parse(&reply.body)?).ok();
    let set = set.filter(|set| set.name.to_lowercase() == name.to_lowercase());
    set.ok_or_else(|| reply::unexpected(&format!("scale set {name}")))
}

fn is_resource(id: &str) -> bool {
    id.to_ascii_lowercase().starts_with("/subscriptions/")
}

fn is_set(id: &str) -> bool {
    id.rsplit('/').nth(1).is_some_and(|kind| kind.eq_ignore_ascii_case(SETS))
}
