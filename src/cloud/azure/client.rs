//! The calls that we make to Resource Manager, each paced and counted.

use std::sync::Arc;

use azure_core_legacy::{Continuable, Pageable, RetryOptions, TransportOptions};
use azure_mgmt_compute::models::{
    ResourceSku, Sku, VirtualMachineScaleSetUpdate, VirtualMachineScaleSetVmInstanceRequiredIDs,
};
use futures::StreamExt;

use super::{
    errors,
    limits::{Limits, SetLimits, Urgency},
    names::{ResourceGroup, Subscription},
    operation::{self, Monitor},
    scale_set::{Mode, ScaleSet},
    state,
    transport::{NoCredential, Transport},
};
use crate::cloud::{Accepted, CloudError, Instance, Meter, Pacer, Progress, Quiet};

/// Far more than Azure's own limits can fill, so only a list that goes in circles gets here.
const MOST_PAGES: usize = 200;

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
    sdk: azure_mgmt_compute::Client,
    transport: Arc<Transport>,
    subscription: Subscription,
    resource_group: ResourceGroup,
    meter: Meter,
    limits: Limits,
}

impl Client {
    pub fn new(
        transport: Transport,
        subscription: Subscription,
        resource_group: ResourceGroup,
        meter: Meter,
    ) -> anyhow::Result<Self> {
        let transport = Arc::new(transport);
        let sdk = azure_mgmt_compute::Client::builder(Arc::new(NoCredential))
            .endpoint(transport.endpoint().clone())
            .retry(RetryOptions::none())
            .transport(TransportOptions::new(transport.clone()))
            .build()?;
        Ok(Self { sdk, transport, subscription, resource_group, meter, limits: Limits::default() })
    }

    pub fn resource_group(&self) -> &ResourceGroup {
        &self.resource_group
    }

    pub fn set_id(&self, name: &str) -> String {
        let Self { subscription, resource_group, .. } = self;
        format!(
            "/subscriptions/{subscription}/resourceGroups/{resource_group}\
             /providers/Microsoft.Compute/virtualMachineScaleSets/{name}"
        )
    }

    pub fn quiet(&self, set: &ScaleSet, own: &SetLimits) -> Quiet {
        let Limits { reads, writes, gets, updates, deletes, .. } = &self.limits;
        let lists = if set.mode == Mode::Uniform { &self.limits.lists } else { &self.limits.flexible_lists };
        let lists = lists.for_urgency(Urgency::Fresh).0;
        Quiet {
            growth: Pacer::quiet(&[&own.gets, gets, lists, reads, &own.updates, updates, writes]),
            deletes: Pacer::quiet(&[&own.deletes, deletes, writes]),
        }
    }

    pub async fn list_sets(&self) -> Result<Vec<ScaleSet>, CloudError> {
        let request = self.sdk.virtual_machine_scale_sets_client().list(&self.resource_group, &self.subscription);
        let (bucket, share) = self.limits.lists.for_urgency(Urgency::Routine);
        self.pages(LIST_SETS, bucket, share, request.into_stream(), |page| {
            page.value.into_iter().map(ScaleSet::try_from).collect()
        })
        .await
    }

    pub async fn get_set(&self, name: &str, own: &SetLimits) -> Result<ScaleSet, CloudError> {
        let request = self.sdk.virtual_machine_scale_sets_client().get(&self.resource_group, name, &self.subscription);
        let buckets = [&own.gets, &self.limits.gets, &self.limits.reads];
        self.call(GET_SET, &buckets, async { request.send().await?.into_body().await }).await?.try_into()
    }

    pub async fn list_vms(&self, set: &ScaleSet, urgency: Urgency) -> Result<Vec<Instance>, CloudError> {
        let (group, subscription) = (&self.resource_group, &self.subscription);
        match set.mode {
            Mode::Uniform => {
                let request = self.sdk.virtual_machine_scale_set_v_ms_client().list(group, &set.name, subscription);
                let (bucket, share) = self.limits.lists.for_urgency(urgency);
                self.pages(LIST_SET_VMS, bucket, share, request.expand("instanceView").into_stream(), |page| {
                    page.value.iter().map(state::uniform_instance).collect()
                })
                .await
            }
            Mode::Flexible => {
                let filter = format!("'virtualMachineScaleSet/id' eq '{}'", self.set_id(&set.name));
                let request = self.sdk.virtual_machines_client().list(group, subscription).filter(filter);
                let (bucket, share) = self.limits.flexible_lists.for_urgency(urgency);
                self.pages(LIST_VMS, bucket, share, request.expand("instanceView").into_stream(), |page| {
                    page.value.iter().map(state::flexible_instance).collect()
                })
                .await
            }
        }
    }

    /// What `keep` makes of each thing that is sold in `region`.
    pub async fn list_skus<T>(&self, region: &str, keep: fn(&ResourceSku) -> Option<T>) -> Result<Vec<T>, CloudError> {
        let request =
            self.sdk.resource_skus_client().list(&self.subscription).filter(format!("location eq '{region}'"));
        self.pages(LIST_SKUS, &self.limits.skus, None, request.into_stream(), |page| {
            Ok(page.value.iter().filter_map(keep).collect())
        })
        .await
    }

    /// Sends nothing but the capacity. More of the model would undo other writers' changes, and would need rights on
    /// the subnets and images that it names.
    pub async fn set_capacity(&self, set: &ScaleSet, capacity: u32, own: &SetLimits) -> Result<Accepted, CloudError> {
        let sku = Sku { capacity: Some(capacity.into()), ..Sku::default() };
        let body = VirtualMachineScaleSetUpdate { sku: Some(sku), ..Default::default() };
        let sets = self.sdk.virtual_machine_scale_sets_client();
        let mut request = sets.update(&self.resource_group, &set.name, body, &self.subscription);
        if let Some(etag) = &set.etag {
            request = request.if_match(etag);
        }
        // Awaiting the builder itself would poll by repeating the PATCH.
        let buckets = [&own.updates, &self.limits.updates, &self.limits.writes];
        Ok(operation::accepted(self.call(UPDATE_SET, &buckets, request.send()).await?.as_raw_response()))
    }

    pub async fn delete_vms(
        &self,
        set: &ScaleSet,
        names: &[String],
        force: bool,
        own: &SetLimits,
    ) -> Result<Accepted, CloudError> {
        let body = VirtualMachineScaleSetVmInstanceRequiredIDs::new(names.to_vec());
        let sets = self.sdk.virtual_machine_scale_sets_client();
        let mut request = sets.delete_instances(&self.resource_group, &set.name, body, &self.subscription);
        if force {
            request = request.force_deletion(true);
        }
        let buckets = [&own.deletes, &self.limits.deletes, &self.limits.writes];
        Ok(operation::accepted(self.call(DELETE_VMS, &buckets, request.send()).await?.as_raw_response()))
    }

    /// The SDK has no call for this.
    pub async fn progress(&self, monitor: &Monitor) -> Result<Progress, CloudError> {
        let buckets = [&self.limits.operations, &self.limits.reads];
        monitor.progress(self.metered(GET_OPERATION, &buckets, self.transport.get(&monitor.url)).await)
    }

    /// Converts a list page by page. If any page fails, the list has failed.
    async fn pages<Page: Continuable, T>(
        &self,
        call: Call,
        bucket: &Pacer,
        share: Option<&Pacer>,
        mut pages: Pageable<Page, azure_core_legacy::Error>,
        convert: impl Fn(Page) -> Result<Vec<T>, CloudError>,
    ) -> Result<Vec<T>, CloudError> {
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            if let Some(share) = share {
                share.admit().await?;
            }
            let page = self.call(call, &[bucket, &self.limits.reads], async { pages.next().await.transpose() }).await?;
            let Some(page) = page else { return Ok(items) };
            let is_last = page.continuation().is_none();
            items.extend(convert(page)?);
            if is_last {
                return Ok(items);
            }
        }
        Err(errors::malformed(&format!("{} did not end after {MOST_PAGES} pages", call.0)))
    }

    async fn call<T>(
        &self,
        call: Call,
        buckets: &[&Pacer],
        request: impl Future<Output = azure_core_legacy::Result<T>>,
    ) -> Result<T, CloudError> {
        self.metered(call, buckets, async { request.await.map_err(errors::from_sdk) }).await
    }

    async fn metered<T>(
        &self,
        Call(name, right): Call,
        buckets: &[&Pacer],
        request: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        self.meter.call(name, buckets, request).await.map_err(|error| errors::naming_right(error, right))
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use axum::{Router, http::HeaderMap};
    use azure_core::credentials::{AccessToken, TokenCredential, TokenRequestOptions};
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;
    use crate::cloud::azure::{credentials::Credentials, realm::Realm, transport::http_client};

    #[derive(Debug)]
    struct FixedToken;

    #[async_trait::async_trait]
    impl TokenCredential for FixedToken {
        async fn get_token(&self, _: &[&str], _: Option<TokenRequestOptions<'_>>) -> azure_core::Result<AccessToken> {
            Ok(AccessToken::new("hush", UNIX_EPOCH.into()))
        }
    }

    /// A client of a server on loopback that gives one answer to whoever has the token.
    async fn answered_with(body: serde_json::Value) -> Client {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", socket.local_addr().unwrap()).parse().unwrap();
        let router = Router::new().fallback(async move |headers: HeaderMap| {
            assert_eq!(headers["authorization"], "Bearer hush");
            body.to_string()
        });
        tokio::spawn(axum::serve(socket, router).into_future());

        let http = http_client().no_proxy().tls_certs_only([]).build().unwrap();
        let transport = Transport::new(http, endpoint, Credentials::from_source(Arc::new(FixedToken), Realm::PUBLIC));
        let meter = Meter::register(&mut Default::default());
        Client::new(transport, "s".parse().unwrap(), "g".parse().unwrap(), meter).unwrap()
    }

    /// The server's own log filter would hide a leak, so this listens to everything. One test makes both checks,
    /// because tracing can miss a call site that another thread reaches first.
    #[tokio::test]
    async fn the_sdk_never_sees_the_token_and_cannot_page_for_ever() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let _listening = tracing::subscriber::set_default(subscriber.with_writer(file.reopen().unwrap()).finish());

        assert!(answered_with(json!({"value": [], "nextLink": ""})).await.list_sets().await.unwrap().is_empty());
        let log = std::fs::read_to_string(&file).unwrap();
        assert!(log.contains("Bearer none") && !log.contains("hush"), "{log}");

        let error = answered_with(json!({"value": [], "nextLink": "/again"})).await.list_sets().await.unwrap_err();
        assert!(error.message().contains("did not end"), "{error}");
    }
}
