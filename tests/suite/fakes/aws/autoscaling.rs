//! The Auto Scaling API.

use serde_json::{Value, json};

use super::{
    Account, Group,
    group::{Activity, Machine},
    launching::launch_instances,
    query::{Answer, Params, Refusal, invalid, refusal},
};

pub fn answer(account: &mut Account, call: &str, params: &Params) -> Answer {
    match call {
        "DescribeAutoScalingGroups" => describe_groups(account, params),
        "DescribeAutoScalingInstances" => describe_instances(account, params),
        "DescribeLaunchConfigurations" => {
            let names = params.list("LaunchConfigurationNames.member");
            let found: Vec<_> = names.into_iter().filter_map(|name| account.launch_configurations.get(name)).collect();
            Ok(json!({"LaunchConfigurations": found}))
        }
        "DescribeScalingActivities" => {
            let size = account.short_pages.unwrap_or(max_records(params, 100)?);
            describe_activities(named_group(account, params)?.visible(), params, size)
        }
        "LaunchInstances" => launch_instances(account, params),
        "SetDesiredCapacity" => set_desired_capacity(account, params),
        "TerminateInstanceInAutoScalingGroup" => terminate(account, params),
        _ => Err(refusal(400, "InvalidAction", format!("Could not find operation {call}"))),
    }
}

fn max_records(params: &Params, default: usize) -> Result<usize, Refusal> {
    let size = if params.get("MaxRecords").is_some() { params.required("MaxRecords")? } else { default };
    (1..=100).contains(&size).then_some(size).ok_or_else(|| invalid("MaxRecords must be from 1 to 100"))
}

pub fn named_group<'a>(account: &'a mut Account, params: &Params) -> Result<&'a mut Group, Refusal> {
    let name: String = params.required("AutoScalingGroupName")?;
    account.groups.get_mut(&name).ok_or_else(|| invalid(format!("AutoScalingGroup name not found - {name}")))
}

fn describe_groups(account: &Account, params: &Params) -> Answer {
    let (names, size) = (params.list("AutoScalingGroupNames.member"), max_records(params, 50)?);
    if names.len() > size {
        return Err(invalid("The number of group names that may be passed in is limited to MaxRecords"));
    }
    let filter = |n| {
        Some((
            params.get(&format!("Filters.member.{n}.Name"))?,
            params.list(&format!("Filters.member.{n}.Values.member")),
        ))
    };
    let filters: Vec<_> = (1..).map_while(filter).collect();
    let passes = |group: &Group, (name, values): &(&str, Vec<&str>)| match name.strip_prefix("tag:") {
        Some(key) => group.tags.get(key).is_some_and(|value| values.contains(&value.as_str())),
        None => *name == "tag-key" && values.iter().any(|key| group.tags.contains_key(*key)),
    };
    let matching = account.groups.values().map(Group::visible).filter(|group| {
        (names.is_empty() || names.contains(&group.name.as_str())) && filters.iter().all(|filter| passes(group, filter))
    });
    let (page, token) = params.page(matching, account.short_pages.unwrap_or(size))?;
    let groups: Value = page.into_iter().map(|group| group_description(group, &account.region)).collect();
    Ok(Value::from_iter([("AutoScalingGroups", groups), ("NextToken", token.into())]))
}

fn group_description(group: &Group, region: &str) -> Value {
    let name = &group.name;
    let tag = |(key, value)| json!({"ResourceId": name, "Key": key, "Value": value, "PropagateAtLaunch": false});
    let suspension =
        |process| json!({"ProcessName": process, "SuspensionReason": "User suspended at 2026-01-01T00:00:00Z"});
    let arn = format!("arn:aws:autoscaling:{region}:123456789012:autoScalingGroup:0:autoScalingGroupName/{name}");
    let mut description = json!({
        "AutoScalingGroupName": name,
        "AutoScalingGroupARN": arn,
        "MinSize": group.min,
        "MaxSize": group.max,
        "DesiredCapacity": group.desired,
        "DefaultCooldown": 300,
        "AvailabilityZones": group.zones,
        "HealthCheckType": "EC2",
        "CreatedTime": "2026-01-01T00:00:00.000Z",
        "SuspendedProcesses": group.suspended.iter().map(suspension).collect::<Value>(),
        "Tags": group.tags.iter().map(tag).collect::<Value>(),
    });
    let listed = group.machines.iter().filter(|machine| machine.is_listed());
    description["Instances"] = listed.map(|machine| instance_description(group, machine)).collect();
    description.as_object_mut().unwrap().extend(group.fields.as_object().unwrap().clone());
    description
}

fn instance_description(group: &Group, machine: &Machine) -> Value {
    json!({
        "InstanceId": machine.id,
        "AvailabilityZone": machine.zone,
        "LifecycleState": machine.state,
        "HealthStatus": "Healthy",
        "LaunchTemplate": group.fields["LaunchTemplate"],
        "ProtectedFromScaleIn": machine.is_protected,
        "WeightedCapacity": machine.weight,
    })
}

fn describe_instances(account: &Account, params: &Params) -> Answer {
    let ids = params.list("InstanceIds.member");
    if ids.len() > 50 {
        return Err(invalid("The number of instance ids that may be passed in is limited to 50"));
    }
    let mut found = Vec::new();
    for group in account.groups.values().map(Group::visible) {
        for machine in group.machines.iter().filter(|machine| machine.is_listed() && ids.contains(&machine.id.as_str()))
        {
            let mut description = instance_description(group, machine);
            description["AutoScalingGroupName"] = json!(group.name);
            found.push(description);
        }
    }
    Ok(json!({"AutoScalingInstances": found}))
}

fn describe_activities(group: &Group, params: &Params, page_size: usize) -> Answer {
    let (unfinished, finished): (Vec<_>, Vec<_>) = group.activities.iter().partition(|activity| activity.end.is_none());
    let (page, token) = params.page(unfinished.into_iter().chain(finished), page_size)?;
    let activities: Value = page.into_iter().map(|activity| activity_description(group, activity)).collect();
    Ok(json!({"Activities": activities, "NextToken": token}))
}

fn activity_description(group: &Group, activity: &Activity) -> Value {
    json!({
        "ActivityId": format!("00000000-0000-0000-0000-{:012x}", activity.id),
        "AutoScalingGroupName": group.name,
        "Description": activity.description,
        "Cause": format!("At {:.0} {}.", activity.start, activity.cause),
        "StartTime": format!("{:.3}", activity.start),
        "EndTime": activity.end.map(|end| format!("{end:.0}")),
        "StatusCode": activity.status,
        "StatusMessage": activity.message,
        "Progress": if activity.end.is_some() { 100 } else { 30 },
    })
}

fn set_desired_capacity(account: &mut Account, params: &Params) -> Answer {
    let (lag, desired) = (account.lag, params.required("DesiredCapacity")?);
    let group = named_group(account, params)?;
    group.resizes.push(desired);
    if params.get("HonorCooldown") == Some("true") {
        return Err(refusal(400, "ScalingActivityInProgress", "The group is in its cooldown period"));
    }
    let (bound, limit) = match desired {
        _ if desired > group.max => ("above max", group.max),
        _ if desired < group.min => ("below min", group.min),
        _ => {
            group.hide_changes_for(lag);
            group.set_desired(desired);
            return Ok(Value::Null);
        }
    };
    Err(invalid(format!("New SetDesiredCapacity value {desired} is {bound} value {limit} for the AutoScalingGroup.")))
}

/// AWS does not say what a second terminate of one instance does, so the fake does the worst: it decrements again.
/// Nor does it say what one bad id does to a batch, so that fails all of it.
fn terminate(account: &mut Account, params: &Params) -> Answer {
    let (lag, batch) = (account.lag, params.list("InstanceIds.member"));
    let decrements: bool = params.required("ShouldDecrementDesiredCapacity")?;
    let unknown =
        |id: &str| invalid(format!("Instance Id not found - No managed instance found for instance ID: {id}"));
    let (ids, group) = match params.get("InstanceId") {
        Some(id) if batch.is_empty() => {
            let mut groups = account.groups.values_mut();
            (vec![id], groups.find(|group| group.machines.iter().any(|it| it.id == id)).ok_or_else(|| unknown(id))?)
        }
        None if (1..=100).contains(&batch.len()) => (batch.clone(), named_group(account, params)?),
        _ => return Err(invalid("Specify InstanceId, or up to 100 InstanceIds.")),
    };
    group.terminates.extend(ids.iter().map(|id| (*id).to_owned()));
    let index_of = |id: &&str| match group.machines.iter().position(|machine| machine.id == *id) {
        Some(index) if group.machines[index].is_busy => {
            Err(refusal(400, "ScalingActivityInProgress", format!("An activity is in progress for {id}.")))
        }
        index => index.ok_or_else(|| unknown(id)),
    };
    let indices = ids.iter().map(index_of).collect::<Result<Vec<_>, _>>()?;
    let units = indices.iter().filter(|_| decrements).map(|index| group.machines[*index].units()).sum();
    let desired = group.desired.checked_sub(units).filter(|desired| *desired >= group.min).ok_or_else(|| {
        invalid(format!(
            "Currently, desiredSize equals minSize ({}). Terminating instance without replacement will violate group's \
             min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.",
            group.min
        ))
    })?;
    group.hide_changes_for(lag);
    group.desired = desired;
    indices.into_iter().for_each(|index| group.terminate(index));
    let activity_of = |id: &&str| group.activities.iter().find(|activity| activity.description.ends_with(*id));
    let activities: Vec<_> = ids.iter().filter_map(activity_of).map(|it| activity_description(group, it)).collect();
    Ok(if batch.is_empty() { json!({"Activity": activities.first()}) } else { json!({"Activities": activities}) })
}
