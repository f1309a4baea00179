//! Every request that we make, paced and counted, in the SDK's own types.

use std::time::{Duration, SystemTime};

use aws_sdk_autoscaling::{
    error::{ProvideErrorMetadata, SdkError},
    types::{AutoScalingGroup, AutoScalingInstanceDetails, Filter, LaunchConfiguration},
};
use aws_sdk_ec2::types::{
    ArchitectureType, AvailabilityZone, Image, InstanceRequirementsRequest, InstanceTypeInfo,
    ResponseLaunchTemplateData, VirtualizationType,
};
use aws_sdk_eks::types::Nodegroup;
use tokio::sync::OnceCell;

use super::{
    activities::History,
    credentials::{Access, Session},
    discovery::TagSpec,
    errors,
    launch::TemplateRef,
    nodegroup::NodegroupRef,
    reply::{self, Peek},
};
use crate::cloud::{CloudError, Meter, Pacer};

/// The most that Auto Scaling puts on a page.
const PAGE_SIZE: i32 = 100;
pub const GROUPS_PER_CALL: usize = PAGE_SIZE as usize;
pub const TYPES_PER_CALL: usize = 100;

/// Far more than an account's quotas can fill, even with short pages.
const MOST_PAGES: usize = 200;

pub struct Client {
    access: Access,
    session: OnceCell<Session>,
    meter: Meter,
    buckets: Buckets,
}

/// Apart, so that a flood of one kind of call delays no other.
struct Buckets {
    reads: Pacer,
    activities: Pacer,
    launch_configurations: Pacer,
    writes: Pacer,
    launch_templates: Pacer,
    other_ec2: Pacer,
    eks: Pacer,
}

impl Buckets {
    fn new() -> Self {
        // EC2 documents this bucket for each of its describe calls. Where we know of no figure, we take half of it.
        let (ec2, modest) = (|| Pacer::new(100, 1200), || Pacer::new(50, 600));
        Self {
            reads: modest(),
            activities: modest(),
            launch_configurations: modest(),
            writes: modest(),
            launch_templates: ec2(),
            other_ec2: ec2(),
            eks: modest(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum GroupQuery<'a> {
    /// From one to [`GROUPS_PER_CALL`] names.
    Named(&'a [String]),
    Tagged(&'a TagSpec),
}

impl Client {
    pub fn new(access: Access, meter: Meter) -> Self {
        Self { access, session: OnceCell::new(), meter, buckets: Buckets::new() }
    }

    pub async fn region(&self) -> Result<&str, CloudError> {
        Ok(&self.session().await?.region)
    }

    /// For how long AWS has asked not to get writes, or the reads that go before them.
    pub fn quiet(&self) -> Duration {
        Pacer::quiet(&[&self.buckets.reads, &self.buckets.writes])
    }

    /// Hands over each page's groups as it arrives, so that only one page is held at a time.
    pub async fn describe_groups(
        &self,
        query: GroupQuery<'_>,
        mut each: impl FnMut(AutoScalingGroup),
    ) -> Result<(), CloudError> {
        const ACTION: &str = "autoscaling:DescribeAutoScalingGroups";
        let request = self.session().await?.autoscaling.describe_auto_scaling_groups().max_records(PAGE_SIZE);
        let request = match query {
            GroupQuery::Named(names) => request.set_auto_scaling_group_names(Some(names.to_vec())),
            GroupQuery::Tagged(spec) => request.set_filters(Some(spec.items().map(tag_filter).collect())),
        };
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let sized = Peek::new(reply::groups_with_sizes);
            let sent = request.clone().set_next_token(token).customize().interceptor(sized.clone()).send();
            let page = self.call(ACTION, &self.buckets.reads, sent).await?;
            let groups = page.auto_scaling_groups.unwrap_or_default();
            if sized.seen().is_none_or(|count| count < groups.len()) {
                return Err(errors::malformed("DescribeAutoScalingGroups left out its groups or their sizes"));
            }
            groups.into_iter().for_each(&mut each);
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(());
            }
        }
        Err(endless(ACTION))
    }

    /// One page, whatever the length of the history: unfinished activities come first, and then the newest.
    pub async fn activities(&self, group: &str) -> Result<History, CloudError> {
        let request = self.session().await?.autoscaling.describe_scaling_activities();
        let time = Peek::new(reply::cloud_time);
        let sent =
            request.auto_scaling_group_name(group).max_records(PAGE_SIZE).customize().interceptor(time.clone()).send();
        let page = self.call("autoscaling:DescribeScalingActivities", &self.buckets.activities, sent).await?;
        Ok(History {
            activities: page.activities.unwrap_or_default(),
            has_more: page.next_token.is_some_and(|token| !token.is_empty()),
            now: time.seen().unwrap_or_else(SystemTime::now),
        })
    }

    pub async fn membership(&self, instance: &str) -> Result<Option<AutoScalingInstanceDetails>, CloudError> {
        let sent = self.session().await?.autoscaling.describe_auto_scaling_instances().instance_ids(instance).send();
        let page = self.call("autoscaling:DescribeAutoScalingInstances", &self.buckets.reads, sent).await?;
        Ok(page.auto_scaling_instances.into_iter().flatten().find(|found| found.instance_id() == Some(instance)))
    }

    pub async fn set_desired_capacity(&self, group: &str, capacity: i32) -> Result<(), CloudError> {
        let request = self.session().await?.autoscaling.set_desired_capacity();
        let sent = request.auto_scaling_group_name(group).desired_capacity(capacity).honor_cooldown(false).send();
        self.call("autoscaling:SetDesiredCapacity", &self.buckets.writes, sent).await.map(drop)
    }

    pub async fn terminate(&self, instance: &str) -> Result<(), CloudError> {
        let request = self.session().await?.autoscaling.terminate_instance_in_auto_scaling_group();
        let sent = request.instance_id(instance).should_decrement_desired_capacity(true).send();
        self.call("autoscaling:TerminateInstanceInAutoScalingGroup", &self.buckets.writes, sent).await.map(drop)
    }

    pub async fn launch_configuration(&self, name: &str) -> Result<LaunchConfiguration, CloudError> {
        let request = self.session().await?.autoscaling.describe_launch_configurations();
        let sent = request.launch_configuration_names(name).send();
        let bucket = &self.buckets.launch_configurations;
        let page = self.call("autoscaling:DescribeLaunchConfigurations", bucket, sent).await?;
        only(page.launch_configurations, &format!("launch configuration {name}"))
    }

    /// With `resolve_image`, an image that is given as a Systems Manager parameter comes back as its id.
    pub async fn launch_template(
        &self,
        template: &TemplateRef,
        resolve_image: bool,
    ) -> Result<ResponseLaunchTemplateData, CloudError> {
        let request = self.session().await?.ec2.describe_launch_template_versions().versions(&template.version);
        let request = match &template.id {
            Some(id) => request.launch_template_id(id),
            None => request.set_launch_template_name(template.name.clone()),
        };
        let sent = request.set_resolve_alias(resolve_image.then_some(true)).send();
        let page = self.call("ec2:DescribeLaunchTemplateVersions", &self.buckets.launch_templates, sent).await?;
        let data = page.launch_template_versions.into_iter().flatten().filter_map(|found| found.launch_template_data);
        only(Some(data), &template.to_string())
    }

    pub async fn image(&self, id: &str) -> Result<Image, CloudError> {
        let sent = self.session().await?.ec2.describe_images().image_ids(id).include_deprecated(true).send();
        only(self.call("ec2:DescribeImages", &self.buckets.other_ec2, sent).await?.images, &format!("image {id}"))
    }

    /// Up to [`TYPES_PER_CALL`] types. One unknown name fails the call.
    pub async fn instance_types(&self, names: &[String]) -> Result<Vec<InstanceTypeInfo>, CloudError> {
        const ACTION: &str = "ec2:DescribeInstanceTypes";
        let names = names.iter().map(|name| name.as_str().into()).collect();
        let request = self.session().await?.ec2.describe_instance_types().set_instance_types(Some(names));
        all_pages(ACTION, |token| async {
            let page = self.call(ACTION, &self.buckets.other_ec2, request.clone().set_next_token(token).send()).await?;
            Ok((page.instance_types.unwrap_or_default(), page.next_token))
        })
        .await
    }

    pub async fn types_meeting(
        &self,
        requirements: &InstanceRequirementsRequest,
        architecture: ArchitectureType,
        virtualization: VirtualizationType,
    ) -> Result<Vec<String>, CloudError> {
        const ACTION: &str = "ec2:GetInstanceTypesFromInstanceRequirements";
        let request = (self.session().await?.ec2.get_instance_types_from_instance_requirements())
            .instance_requirements(requirements.clone())
            .architecture_types(architecture)
            .virtualization_types(virtualization);
        all_pages(ACTION, |token| async {
            let page = self.call(ACTION, &self.buckets.other_ec2, request.clone().set_next_token(token).send()).await?;
            let names = page.instance_types.into_iter().flatten().filter_map(|found| found.instance_type);
            Ok((names.collect(), page.next_token))
        })
        .await
    }

    pub async fn zones(&self) -> Result<Vec<AvailabilityZone>, CloudError> {
        let sent = self.session().await?.ec2.describe_availability_zones().send();
        let reply = self.call("ec2:DescribeAvailabilityZones", &self.buckets.other_ec2, sent).await?;
        Ok(reply.availability_zones.unwrap_or_default())
    }

    pub async fn nodegroup(&self, nodegroup: &NodegroupRef) -> Result<Nodegroup, CloudError> {
        let request = self.session().await?.eks.describe_nodegroup();
        let sent = request.cluster_name(&nodegroup.cluster).nodegroup_name(&nodegroup.name).send();
        let reply = self.call("eks:DescribeNodegroup", &self.buckets.eks, sent).await?;
        reply.nodegroup.ok_or_else(|| errors::malformed("DescribeNodegroup left out the node group"))
    }

    async fn session(&self) -> Result<&Session, CloudError> {
        self.session.get_or_try_init(|| Box::pin(self.access.open())).await
    }

    /// `action` is the call as IAM names it. The SDK's futures are tens of kilobytes, hence the box.
    fn call<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
        &self,
        action: &'static str,
        bucket: &Pacer,
        sent: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> impl Future<Output = Result<T, CloudError>> {
        let name = action.split_once(':').map_or(action, |(_service, name)| name);
        let sent = Box::pin(sent);
        let classified = async move { sent.await.map_err(|error| errors::classify(action, &error)) };
        async move { self.meter.call(name, &[bucket], classified).await }
    }
}

/// One filter for each tag, because AWS joins filters with "and" but the values of one filter with "or".
fn tag_filter((key, value): (&str, Option<&str>)) -> Filter {
    match value {
        Some(value) => Filter::builder().name(format!("tag:{key}")).values(value).build(),
        None => Filter::builder().name("tag-key").values(key).build(),
    }
}

fn only<T>(found: Option<impl IntoIterator<Item = T>>, what: &str) -> Result<T, CloudError> {
    found.into_iter().flatten().next().ok_or_else(|| errors::not_found(&format!("{what} does not exist")))
}

async fn all_pages<T, Page: Future<Output = Result<(Vec<T>, Option<String>), CloudError>>>(
    action: &str,
    page: impl Fn(Option<String>) -> Page,
) -> Result<Vec<T>, CloudError> {
    let (mut all, mut token) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let (items, next) = page(token).await?;
        all.extend(items);
        token = next.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
    Err(endless(action))
}

fn endless(action: &str) -> CloudError {
    errors::malformed(&format!("{action} did not end after {MOST_PAGES} pages"))
}
