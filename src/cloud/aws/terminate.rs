//! Terminates machines, and tells what became of each.

use std::{sync::OnceLock, time::Duration};

use aws_sdk_autoscaling::types::{Activity, ScalingActivityStatusCode as Status};
use futures::{StreamExt, future::try_join_all, stream};
use tokio::time::Instant;

use super::{
    activities::instance_of,
    api::{
        client::{Client, INSTANCES_PER_LOOK_UP},
        errors,
    },
    provider_id, state,
};
use crate::cloud::{
    Accepted, CloudError, ErrorKind, InstanceId,
    http::{reply::malformed, send_time},
};

/// Few, since calls on one group can contend.
const SINGLE_CALLS_AT_ONCE: usize = 4;

/// No terminate is begun on a look-up that is older. Its machine goes back to the fleet, to be looked up again.
const LOOK_UP_LIFE: Duration = Duration::from_secs(5);

/// A machine's providerID, and the instance id that AWS's calls take.
type Machine = (InstanceId, String);

type NotDeleted = Vec<(InstanceId, CloudError)>;

/// With `in_one_call`, several machines go in one request.
pub async fn terminate(
    client: &Client,
    group: &str,
    ids: &[InstanceId],
    in_one_call: bool,
) -> Result<Accepted, CloudError> {
    let named = |id: &InstanceId| {
        let not_ec2 = || CloudError::refused("InvalidRequest", &format!("{id:?} is not an EC2 instance"));
        Ok((id.clone(), provider_id::instance_of(id).ok_or_else(not_ec2)?))
    };
    let machines = ids.iter().map(named).collect::<Result<_, CloudError>>()?;
    let (found, _) = send_time::timed(still_counted(client, group, machines)).await;
    let (counted, mut not_deleted) = found?;
    let calls = async {
        match counted.len() {
            2.. if in_one_call => together(client, group, counted).await,
            _ => Ok(one_by_one(client, counted).await),
        }
    };
    not_deleted.extend(send_time::by(Some(Instant::now() + LOOK_UP_LIFE), calls).await?);
    Ok(Accepted { not_deleted, ..Accepted::default() })
}

/// Sets apart the machines that must be left alone. A terminate lowers the size even for a machine that has just
/// stopped counting towards it. AWS would then remove a second machine of its own choosing.
async fn still_counted(
    client: &Client,
    group: &str,
    machines: Vec<Machine>,
) -> Result<(Vec<Machine>, NotDeleted), CloudError> {
    let names: Vec<_> = machines.iter().map(|(_, instance)| instance.clone()).collect();
    let pages = try_join_all(names.chunks(INSTANCES_PER_LOOK_UP).map(|names| client.memberships(names))).await;
    let found = pages.map_err(|mut error| {
        if matches!(error.kind, ErrorKind::Unknown | ErrorKind::NotFound) {
            error.kind = ErrorKind::NotApplied;
        }
        error
    })?;
    let found = found.concat();
    let has_nameless = found.iter().any(|membership| membership.instance_id().is_none_or(str::is_empty));
    let unreadable = |instance: &str| {
        CloudError::new(
            ErrorKind::NotApplied,
            "MalformedReply",
            &format!("the description of {instance} is incomplete"),
        )
    };
    let obstacle = |instance: &str| {
        // The look-up may trail a launch. If the instance is really gone, the terminate says so and changes nothing.
        let Some(membership) = found.iter().find(|membership| membership.instance_id() == Some(instance)) else {
            return has_nameless.then(|| unreadable(instance));
        };
        match [membership.auto_scaling_group_name(), membership.lifecycle_state()].map(Option::unwrap_or_default) {
            ["", _] | [_, ""] => Some(unreadable(instance)),
            [home, lifecycle] if home == group && state::fills_capacity(lifecycle) => None,
            [home, lifecycle] => {
                Some(errors::not_found(&format!("{instance} is now {lifecycle} in {home}, and was left alone")))
            }
        }
    };
    let (mut counted, mut not_deleted) = (Vec::new(), NotDeleted::new());
    for (id, instance) in machines {
        match obstacle(&instance) {
            Some(error) => not_deleted.push((id, error)),
            None => counted.push((id, instance)),
        }
    }
    Ok((counted, not_deleted))
}

/// Stops at an error that may not be one machine's alone, so that the fleet decides about the rest.
async fn one_by_one(client: &Client, machines: Vec<Machine>) -> NotDeleted {
    let stopped = &OnceLock::<CloudError>::new();
    let calls = stream::iter(machines).map(|(id, instance)| async move {
        let error = match stopped.get() {
            Some(cause) if matches!(cause.kind, ErrorKind::Throttled { .. }) => cause.clone(),
            Some(cause) => CloudError::new(ErrorKind::NotApplied, cause.code(), "an earlier terminate had failed"),
            None => client.terminate(&instance).await.err()?,
        };
        if !matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotApplied) {
            stopped.get_or_init(|| error.clone());
        }
        Some((id, error))
    });
    calls.buffered(SINGLE_CALLS_AT_ONCE).filter_map(std::future::ready).collect().await
}

async fn together(client: &Client, group: &str, machines: Vec<Machine>) -> Result<NotDeleted, CloudError> {
    let activities =
        client.terminate_all(group, machines.iter().map(|(_, instance)| instance.clone()).collect()).await?;
    let has_failed = |activity: &Activity| matches!(activity.status_code(), Some(Status::Failed | Status::Cancelled));
    if activities.len() == machines.len() && !activities.iter().any(has_failed) {
        return Ok(NotDeleted::new());
    }
    let error_of = |instance: &str| match activities.iter().find(|activity| instance_of(activity) == Some(instance)) {
        Some(activity) if has_failed(activity) => {
            Some(CloudError::refused("TerminateFailed", activity.status_message().unwrap_or("AWS gave no reason")))
        }
        Some(_) => None,
        None => Some(malformed(&format!("the reply has no activity for {instance}"))),
    };
    Ok(machines.into_iter().filter_map(|(id, instance)| Some((id, error_of(&instance)?))).collect())
}
