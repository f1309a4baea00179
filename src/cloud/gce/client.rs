//! The Compute Engine calls, each paced and made once. The SDK has one client for zonal groups and one for regional.

use google_cloud_compute_v1::{
    client::{
        InstanceGroupManagers, InstanceTemplates, MachineTypes, RegionInstanceGroupManagers, RegionInstanceTemplates,
        Regions,
    },
    model::{
        InstanceGroupManager, InstanceGroupManagersCreateInstancesRequest, InstanceGroupManagersDeleteInstancesRequest,
        InstanceTemplate, MachineType, ManagedInstance, Operation, PerInstanceConfig,
        RegionInstanceGroupManagersCreateInstancesRequest, RegionInstanceGroupManagersDeleteInstancesRequest,
    },
};
use google_cloud_gax::retry_policy::NeverRetry;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{
    credentials::Tokens,
    errors,
    link::{GroupLink, Location, Project, Region, Scope, TemplateLink, Zone},
};
use crate::cloud::{CloudError, ErrorKind, MAX_GROUP_SIZE, Meter, Pacer, Quiet};

/// At 500 to a page, the most groups or instances that are read from one list.
const MAX_PAGES: u32 = MAX_GROUP_SIZE / 500;

pub struct Client {
    endpoint: Option<String>,
    tokens: Tokens,
    sdk: OnceCell<Sdk>,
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

struct Sdk {
    zonal: InstanceGroupManagers,
    regional: RegionInstanceGroupManagers,
    templates: InstanceTemplates,
    regional_templates: RegionInstanceTemplates,
    machine_types: MachineTypes,
    regions: Regions,
}

/// Sends a request that is built alike for zonal and regional groups. `=>` unifies replies whose types differ.
macro_rules! send {
    ($sdk:ident.$method:ident($location:expr)$(.$set:ident($value:expr))* $(=> |$reply:ident| $unify:expr)?) => {
        async {
            let Location { project, scope } = $location;
            match scope {
                Scope::Zone(zone) => {
                    let request = $sdk.zonal.$method().set_project(project.as_str()).set_zone(zone.as_str());
                    request$(.$set($value))*.send().await$(.map(|$reply| $unify))?
                }
                Scope::Region(region) => {
                    let request = $sdk.regional.$method().set_project(project.as_str()).set_region(region.as_str());
                    request$(.$set($value))*.send().await$(.map(|$reply| $unify))?
                }
            }
        }
    };
}

impl Client {
    pub fn new(endpoint: Option<String>, tokens: Tokens, meter: Meter) -> Self {
        let pacers = Pacers {
            group_lists: Pacer::new(300, 900),
            reads: Pacer::new(500, 900),
            operations: Pacer::new(300, 900),
            instance_lists: Pacer::new(300, 900),
            writes: Pacer::new(120, 180),
        };
        Self { endpoint, tokens, sdk: OnceCell::new(), meter, pacers }
    }

    pub fn quiet(&self, reads_before_growth: bool) -> Quiet {
        let Pacers { reads, instance_lists, writes, .. } = &self.pacers;
        let deletes = Pacer::quiet(&[writes]);
        let growth = if reads_before_growth { Pacer::quiet(&[reads, instance_lists, writes]) } else { deletes };
        Quiet { growth, deletes }
    }

    pub async fn zones(&self, project: &Project, region: &Region) -> Result<Vec<Zone>, CloudError> {
        let request = self.sdk().await?.regions.get().set_project(project.as_str()).set_region(region.as_str());
        let region = self.call("regions.get", "compute.regions.get", &self.pacers.reads, request.send()).await?;
        Ok(region.zones.iter().filter_map(|link| Zone::of_link(link)).collect())
    }

    /// What `keep` makes of a location's groups.
    pub async fn groups<T>(
        &self,
        location: &Location,
        keep: impl Fn(InstanceGroupManager) -> Option<T>,
    ) -> Result<Vec<T>, CloudError> {
        let sdk = self.sdk().await?;
        let page = |token: Option<String>| async move {
            let request =
                send!(sdk.list(location).set_or_clear_page_token(token) => |page| (page.items, page.next_page_token));
            let pacer = &self.pacers.group_lists;
            self.call("instanceGroupManagers.list", "compute.instanceGroupManagers.list", pacer, request).await
        };
        read_pages(page, keep).await
    }

    pub async fn group(&self, group: &GroupLink) -> Result<InstanceGroupManager, CloudError> {
        let sdk = self.sdk().await?;
        let request = send!(sdk.get(&group.location).set_instance_group_manager(&group.name));
        self.call("instanceGroupManagers.get", "compute.instanceGroupManagers.get", &self.pacers.reads, request).await
    }

    /// What `keep` makes of a group's instances.
    pub async fn instances<T>(
        &self,
        group: &GroupLink,
        keep: impl Fn(ManagedInstance) -> Option<T>,
    ) -> Result<Vec<T>, CloudError> {
        let sdk = self.sdk().await?;
        let page = |token: Option<String>| async move {
            let request = send!(
                sdk.list_managed_instances(&group.location)
                    .set_instance_group_manager(&group.name)
                    .set_or_clear_page_token(token)
                => |page| (page.managed_instances, page.next_page_token)
            );
            let (name, pacer) = ("instanceGroupManagers.listManagedInstances", &self.pacers.instance_lists);
            self.call(name, "compute.instanceGroupManagers.get and .list", pacer, request).await
        };
        read_pages(page, keep).await
    }

    pub async fn template(&self, link: &TemplateLink) -> Result<InstanceTemplate, CloudError> {
        let (sdk, project) = (self.sdk().await?, link.project.as_str());
        let request = async {
            match &link.region {
                None => sdk.templates.get().set_project(project).set_instance_template(&link.name).send().await,
                Some(region) => {
                    let request = sdk.regional_templates.get().set_project(project).set_region(region.as_str());
                    request.set_instance_template(&link.name).send().await
                }
            }
        };
        self.call("instanceTemplates.get", "compute.instanceTemplates.get", &self.pacers.reads, request).await
    }

    pub async fn machine_type(&self, project: &Project, zone: &Zone, name: &str) -> Result<MachineType, CloudError> {
        let request = self.sdk().await?.machine_types.get().set_project(project.as_str()).set_zone(zone.as_str());
        let request = request.set_machine_type(name).send();
        self.call("machineTypes.get", "compute.machineTypes.get", &self.pacers.reads, request).await
    }

    pub async fn resize(&self, group: &GroupLink, size: i32, id: Uuid) -> Result<Operation, CloudError> {
        let sdk = self.sdk().await?;
        let request = send!(
            sdk.resize(&group.location).set_instance_group_manager(&group.name).set_request_id(id).set_size(size)
        );
        self.write("instanceGroupManagers.resize", request).await
    }

    pub async fn create(&self, group: &GroupLink, names: &[String], id: Uuid) -> Result<Operation, CloudError> {
        let sdk = self.sdk().await?;
        let instances = names.iter().map(|name| PerInstanceConfig::new().set_name(name)).collect();
        let request = send!(
            sdk.create_instances(&group.location)
                .set_instance_group_manager(&group.name)
                .set_request_id(id)
                .set_body(CreateBody(instances))
        );
        self.write("instanceGroupManagers.createInstances", request).await
    }

    pub async fn delete(&self, group: &GroupLink, urls: Vec<String>, id: Uuid) -> Result<Operation, CloudError> {
        let sdk = self.sdk().await?;
        let request = send!(
            sdk.delete_instances(&group.location)
                .set_instance_group_manager(&group.name)
                .set_request_id(id)
                .set_body(DeleteBody(urls))
        );
        self.write("instanceGroupManagers.deleteInstances", request).await
    }

    pub async fn operation(&self, location: &Location, name: &str) -> Result<Operation, CloudError> {
        let sdk = self.sdk().await?;
        let permission = match location.scope {
            Scope::Zone(_) => "compute.zoneOperations.get",
            Scope::Region(_) => "compute.regionOperations.get",
        };
        let request = send!(sdk.get_operation(location).set_operation(name));
        self.call("operations.get", permission, &self.pacers.operations, request).await
    }

    async fn write(
        &self,
        name: &'static str,
        request: impl Future<Output = google_cloud_gax::Result<Operation>>,
    ) -> Result<Operation, CloudError> {
        self.call(name, "compute.instanceGroupManagers.update", &self.pacers.writes, request).await
    }

    async fn call<T>(
        &self,
        name: &'static str,
        permission: &str,
        pacer: &Pacer,
        request: impl Future<Output = google_cloud_gax::Result<T>>,
    ) -> Result<T, CloudError> {
        let classify = |error: google_cloud_gax::error::Error| {
            if error.http_status_code() == Some(401) {
                self.tokens.forget();
            }
            errors::of_call(&error, permission)
        };
        // Boxed, because the SDK's requests are large and would swell every future that awaits one.
        let request = Box::pin(request);
        self.meter.call(name, &[pacer], async { request.await.map_err(classify) }).await
    }

    async fn sdk(&self) -> Result<&Sdk, CloudError> {
        macro_rules! build {
            ($client:ty) => {{
                let builder = <$client>::builder().with_credentials(self.tokens.clone()).with_retry_policy(NeverRetry);
                let builder = self.endpoint.iter().fold(builder, |builder, endpoint| builder.with_endpoint(endpoint));
                builder
                    .build()
                    .await
                    .map_err(|error| CloudError::caused_by(ErrorKind::NotApplied, "NoClient", &error))?
            }};
        }
        let build = || {
            Box::pin(async {
                Ok(Sdk {
                    zonal: build!(InstanceGroupManagers),
                    regional: build!(RegionInstanceGroupManagers),
                    templates: build!(InstanceTemplates),
                    regional_templates: build!(RegionInstanceTemplates),
                    machine_types: build!(MachineTypes),
                    regions: build!(Regions),
                })
            })
        };
        self.sdk.get_or_try_init(build).await
    }
}

/// Converts each page before it asks for the next.
async fn read_pages<Item, Kept, Page>(
    page: impl Fn(Option<String>) -> Page,
    keep: impl Fn(Item) -> Option<Kept>,
) -> Result<Vec<Kept>, CloudError>
where
    Page: Future<Output = Result<(Vec<Item>, Option<String>), CloudError>>,
{
    let (mut kept, mut token) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let (items, next) = page(token.clone()).await?;
        kept.extend(items.into_iter().filter_map(&keep));
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(kept),
            next if next == token => break,
            next => token = next,
        }
    }
    Err(errors::malformed("the list's pages do not end"))
}

struct CreateBody(Vec<PerInstanceConfig>);

/// Asks Google to skip an instance that is already going, which would otherwise fail the whole batch.
struct DeleteBody(Vec<String>);

macro_rules! bodies {
    ($create:ty, $delete:ty) => {
        impl From<CreateBody> for $create {
            fn from(CreateBody(instances): CreateBody) -> Self {
                Self::new().set_instances(instances)
            }
        }

        impl From<DeleteBody> for $delete {
            fn from(DeleteBody(urls): DeleteBody) -> Self {
                Self::new().set_instances(urls).set_skip_instances_on_validation_error(true)
            }
        }
    };
}

bodies!(InstanceGroupManagersCreateInstancesRequest, InstanceGroupManagersDeleteInstancesRequest);
bodies!(RegionInstanceGroupManagersCreateInstancesRequest, RegionInstanceGroupManagersDeleteInstancesRequest);
