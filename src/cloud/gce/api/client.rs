//! The Compute Engine calls, each paced and made once.

use google_cloud_compute_v1::model::{self, InstanceGroupManager, InstanceTemplate, MachineType, Operation};
use http::Method;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    documents::{self, Document},
    link::{self, GroupLink, Location, Project, Region, Scope, TemplateLink, Zone},
    transport::Transport,
};
use crate::cloud::{
    CloudError, Meter, Pacer, Quiet,
    http::{json::Object, reply},
};

/// A call's name in metrics, the permission that it needs, and its bucket.
#[derive(Clone, Copy)]
struct Call<'a>(&'static str, &'static str, &'a Pacer);

pub struct Client {
    transport: Transport,
    meter: Meter,
    pacers: Pacers,
}

/// Google's lowest default is 1,500 calls a minute in each of its quota groups. A burst plus a minute's refill stays
/// within that. Instance lists and writes share a group, which is split here so that no write queues behind reads.
struct Pacers {
    group_lists: Pacer,
    reads: Pacer,
    operations: Pacer,
    instance_lists: Pacer,
    writes: Pacer,
}

impl Client {
    pub fn new(transport: Transport, meter: Meter) -> Self {
        let pacers = Pacers {
            group_lists: Pacer::new(300, 900),
            reads: Pacer::new(500, 900),
            operations: Pacer::new(300, 900),
            instance_lists: Pacer::new(300, 900),
            writes: Pacer::new(120, 180),
        };
        Self { transport, meter, pacers }
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub fn quiet(&self, reads_before_growth: bool) -> Quiet {
        let Pacers { reads, instance_lists, writes, .. } = &self.pacers;
        let deletes = Pacer::quiet(&[writes]);
        let growth = if reads_before_growth { Pacer::quiet(&[reads, instance_lists, writes]) } else { deletes };
        Quiet { growth, deletes }
    }

    pub async fn zones(&self, project: &Project, region: &Region) -> Result<Vec<Zone>, CloudError> {
        let call = Call("regions.get", "compute.regions.get", &self.pacers.reads);
        let region: model::Region = self.get(call, &format!("projects/{project}/regions/{region}")).await?;
        let zone = |link: &String| {
            let skip = || self.meter.skipped("zones", Some(link), &reply::malformed("it is not a zone's URL"));
            Zone::of_link(link).ok_or_else(skip).ok()
        };
        Ok(region.zones.iter().filter_map(zone).collect())
    }

    /// What `keep` makes of a location's groups.
    pub async fn groups<T>(
        &self,
        location: &Location,
        keep: impl Fn(&Object) -> Option<T>,
    ) -> Result<Vec<T>, CloudError> {
        let call = Call("instanceGroupManagers.list", "compute.instanceGroupManagers.list", &self.pacers.group_lists);
        let path = format!("{location}/instanceGroupManagers");
        self.list(call, documents::GROUPS, |query| self.transport.request(Method::GET, &path, query), keep).await
    }

    pub async fn group(&self, group: &GroupLink) -> Result<InstanceGroupManager, CloudError> {
        let call = Call("instanceGroupManagers.get", "compute.instanceGroupManagers.get", &self.pacers.reads);
        let manager: InstanceGroupManager = self.get(call, &path_of(group)).await?;
        if manager.name.as_ref() == Some(&group.name) {
            Ok(manager)
        } else {
            Err(reply::unexpected(&format!("group {}", group.name)))
        }
    }

    /// What `keep` makes of a group's instances.
    pub async fn instances<T>(
        &self,
        group: &GroupLink,
        keep: impl Fn(&Object) -> Option<T>,
    ) -> Result<Vec<T>, CloudError> {
        let (name, pacer) = ("instanceGroupManagers.listManagedInstances", &self.pacers.instance_lists);
        let call = Call(name, "compute.instanceGroupManagers.get and .list", pacer);
        self.list(call, documents::INSTANCES, |query| self.post(group, "listManagedInstances", query, &json!({})), keep)
            .await
    }

    pub async fn template(&self, link: &TemplateLink) -> Result<InstanceTemplate, CloudError> {
        let scope = link.region.as_ref().map_or_else(|| "global".to_owned(), |region| format!("regions/{region}"));
        let call = Call("instanceTemplates.get", "compute.instanceTemplates.get", &self.pacers.reads);
        self.get(call, &format!("projects/{}/{scope}/instanceTemplates/{}", link.project, link.name)).await
    }

    pub async fn machine_type(&self, project: &Project, zone: &Zone, name: &str) -> Result<MachineType, CloudError> {
        let call = Call("machineTypes.get", "compute.machineTypes.get", &self.pacers.reads);
        self.get(call, &format!("projects/{project}/zones/{zone}/machineTypes/{name}")).await
    }

    pub async fn resize(&self, group: &GroupLink, size: i32, id: Uuid) -> Result<Operation, CloudError> {
        let (id, size) = (id.to_string(), size.to_string());
        let request = self.post(group, "resize", &[("requestId", &id), ("size", &size)], &json!({}))?;
        self.write("instanceGroupManagers.resize", request).await
    }

    pub async fn create(&self, group: &GroupLink, names: &[String], id: Uuid) -> Result<Operation, CloudError> {
        let body = json!({"instances": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
        let request = self.post(group, "createInstances", &[("requestId", &id.to_string())], &body)?;
        self.write("instanceGroupManagers.createInstances", request).await
    }

    /// Takes URLs or names. Asks Google to skip an instance that is already going, which would otherwise fail the
    /// whole batch.
    pub async fn delete(&self, group: &GroupLink, instances: &[String], id: Uuid) -> Result<Operation, CloudError> {
        let body = json!({"instances": instances, "skipInstancesOnValidationError": true});
        let request = self.post(group, "deleteInstances", &[("requestId", &id.to_string())], &body)?;
        self.write("instanceGroupManagers.deleteInstances", request).await
    }

    pub async fn operation(&self, location: &Location, name: &str) -> Result<Operation, CloudError> {
        let permission = match location.scope {
            Scope::Zone(_) => "compute.zoneOperations.get",
            Scope::Region(_) => "compute.regionOperations.get",
        };
        let call = Call("operations.get", permission, &self.pacers.operations);
        let operation: Operation = self.get(call, &format!("{location}/operations/{name}")).await?;
        if operation.name.as_deref() == Some(name) {
            Ok(operation)
        } else {
            Err(reply::unexpected(&format!("operation {name}")))
        }
    }

    fn post(
        &self,
        group: &GroupLink,
        verb: &str,
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<RequestBuilder, CloudError> {
        Ok(self.transport.request(Method::POST, &format!("{}/{verb}", path_of(group)), query)?.json(body))
    }

    async fn get<T: Document>(&self, call: Call<'_>, path: &str) -> Result<T, CloudError> {
        self.call(call, self.transport.request(Method::GET, path, &[])?, |body| T::read(&Object::parse(body)?)).await
    }

    /// Gives an operation whose name is safe in a URL.
    async fn write(&self, name: &'static str, request: RequestBuilder) -> Result<Operation, CloudError> {
        self.call(Call(name, "compute.instanceGroupManagers.update", &self.pacers.writes), request, |body| {
            let operation = Operation::read(&Object::parse(body)?)?;
            let has_name = operation.name.as_ref().is_some_and(|name| name.split('-').all(link::is_name));
            if has_name { Ok(operation) } else { Err(reply::malformed("the operation has no name")) }
        })
        .await
    }

    async fn list<T>(
        &self,
        call: Call<'_>,
        list: documents::List,
        request: impl Fn(&[(&str, &str)]) -> Result<RequestBuilder, CloudError>,
        keep: impl Fn(&Object) -> Option<T>,
    ) -> Result<Vec<T>, CloudError> {
        reply::all_pages(|token| {
            let request = request(token.as_deref().map(|token| ("pageToken", token)).as_slice());
            async { self.call(call, request?, |body| documents::page(body, list, &keep)).await }
        })
        .await
    }

    async fn call<T>(
        &self,
        Call(name, permission, pacer): Call<'_>,
        request: RequestBuilder,
        read: impl FnOnce(&[u8]) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let sent = Box::pin(async { read(&self.transport.send(request, permission).await?.body) });
        self.meter.call(name, &[pacer], sent).await
    }
}

fn path_of(group: &GroupLink) -> String {
    format!("{}/instanceGroupManagers/{}", group.location, group.name)
}
