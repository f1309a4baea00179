//! Why a group is short of its size or above it: launches that are under way, the latest one if it failed, and those
//! that replace machines which have yet to go.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use aws_sdk_autoscaling::{
    primitives::DateTime,
    types::{Activity, AutoScalingGroup, ScalingActivityStatusCode as Status},
};

use super::api::errors;
use crate::cloud::{self, FailedLaunch};

/// For this long after a launch succeeds, its instance may be missing from a description only because that lags.
const LISTING_LAG: Duration = Duration::from_mins(1);

/// How the causes of launches read that replace a running machine, and so do not explain why a group is short.
const REBALANCING: [&str; 3] =
    ["balancing the group's zones", "to balance instances in zones", "rebalance recommendation"];

/// A machine that was launched this long ago to replace another is no longer taken for part of a surge.
const LONGEST_SURGE: Duration = Duration::from_mins(30);

/// A launch that failed longer ago is not taken for the reason that a group is short.
const RELEVANT: Duration = Duration::from_mins(5);

/// The newest of a group's activities.
pub struct History {
    pub activities: Vec<Activity>,
    pub has_more: bool,
    /// Whether some could not be read, and are left out.
    pub has_unreadable: bool,
    /// When it was read, by AWS's clock.
    pub now: SystemTime,
}

/// Every instance in a group's description, whatever its state. It may lack machines that are on their way.
pub struct Listed(HashSet<Box<str>>);

impl Listed {
    pub fn of(group: &AutoScalingGroup) -> Self {
        Self(group.instances().iter().filter_map(|instance| instance.instance_id().map(Box::from)).collect())
    }

    /// What a history, read after the description, adds to it.
    pub fn launches(&self, history: &History) -> cloud::Activity {
        cloud::Activity {
            under_way: self.launching(history),
            surge: history.surge(),
            may_be_more: history.has_unreadable || history.may_hide_unfinished(),
            failed: history.failed_launch(),
        }
    }

    fn launching(&self, history: &History) -> u32 {
        let is_on_its_way = |launch: &&Activity| match (launch.status_code(), instance_of(launch)) {
            (Some(Status::Failed | Status::Cancelled), _) => false,
            (_, Some(instance)) if self.0.contains(instance) || history.removed_since(launch, instance) => false,
            (Some(Status::Successful), instance) => {
                instance.is_some() && history.age_of(launch.end_time().max(launch.start_time())) < LISTING_LAG
            }
            _ => true,
        };
        u32::try_from(history.launches().filter(is_on_its_way).count()).unwrap_or(u32::MAX)
    }
}

impl Default for History {
    fn default() -> Self {
        Self { activities: Vec::new(), has_more: false, has_unreadable: false, now: SystemTime::UNIX_EPOCH }
    }
}

impl History {
    /// Whether it has every unfinished activity, and of the others a `full_page` or all that are recent.
    pub fn reaches_back_enough(&self, full_page: usize) -> bool {
        let is_old = |activity: &Activity| self.age_of(activity.start_time()) > RELEVANT;
        self.activities.iter().any(|it| is_finished(it) && (self.activities.len() >= full_page || is_old(it)))
    }

    fn launches(&self) -> impl Iterator<Item = &Activity> {
        self.activities.iter().filter(|activity| {
            let rest = activity.description().and_then(|text| text.strip_prefix("Launching a new EC2 instance"));
            rest.is_some_and(|rest| !rest.starts_with(" into warm pool"))
        })
    }

    /// AWS keeps trying after a failure, so a later launch that has not failed is progress.
    fn failed_launch(&self) -> Option<FailedLaunch> {
        let latest = (self.launches().filter(|launch| !has_cause(launch, &REBALANCING)))
            .max_by_key(|launch| (launch.start_time(), failure_code(launch).is_some()))?;
        let message = latest.status_message().or(latest.description()).unwrap_or_default();
        Some(FailedLaunch {
            failure: errors::launch_failure(message, failure_code(latest)?),
            id: latest.activity_id().unwrap_or_default().to_owned(),
            age: self.age_of(latest.start_time()),
        })
    }

    /// The machines that AWS has lately launched in place of others, less those that it has itself removed.
    fn surge(&self) -> u32 {
        let is_recent = |activity: &&Activity| {
            self.age_of(activity.start_time()) < LONGEST_SURGE && failure_code(activity).is_none()
        };
        let replaces = |launch: &&Activity| has_cause(launch, &REBALANCING) || has_cause(launch, &["instance refresh"]);
        let removes = |activity: &&Activity| {
            activity.description().is_some_and(|text| text.starts_with("Terminating"))
                && !has_cause(activity, &["taken out of service in response to a user request"])
        };
        let removed = self.activities.iter().filter(is_recent).filter(removes).count();
        self.launches().filter(is_recent).filter(replaces).count().saturating_sub(removed) as u32
    }

    fn removed_since(&self, launch: &Activity, instance: &str) -> bool {
        self.activities.iter().any(|activity| {
            let description = activity.description().unwrap_or_default();
            ["Terminating", "Detaching"].iter().any(|verb| description.starts_with(verb))
                && instance_of(activity) == Some(instance)
                && activity.start_time() >= launch.start_time()
        })
    }

    /// Unfinished activities come first, so one finished activity on the page shows that it holds them all.
    fn may_hide_unfinished(&self) -> bool {
        self.has_more && !self.activities.iter().any(is_finished)
    }

    fn age_of(&self, time: Option<&DateTime>) -> Duration {
        let time = time.and_then(|time| SystemTime::try_from(*time).ok()).unwrap_or(SystemTime::UNIX_EPOCH);
        self.now.duration_since(time).unwrap_or_default()
    }
}

fn has_cause(activity: &Activity, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| activity.cause().unwrap_or_default().contains(phrase))
}

fn is_finished(activity: &Activity) -> bool {
    activity.status_code() == Some(&Status::Successful) || failure_code(activity).is_some()
}

fn failure_code(activity: &Activity) -> Option<&'static str> {
    match activity.status_code()? {
        Status::Failed => Some("LaunchFailed"),
        Status::Cancelled => Some("LaunchCancelled"),
        _ => None,
    }
}

/// The instance in a description such as `Launching a new EC2 instance: i-0123`.
pub fn instance_of(activity: &Activity) -> Option<&str> {
    activity.description()?.split([' ', '.', ',']).find(|word| word.starts_with("i-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;
    const LAUNCH: &str = "Launching a new EC2 instance";

    fn activity(description: &str, status: Status, age: i64) -> Activity {
        let activity = Activity::builder().activity_id(age.to_string()).description(description).status_code(status);
        activity.start_time(DateTime::from_secs(NOW - age)).build()
    }

    fn launch(instance: &str, status: Status, age: i64) -> Activity {
        activity(&format!("{LAUNCH}: {instance}"), status, age)
    }

    fn explain(activities: &[Activity], has_more: bool) -> cloud::Activity {
        let now = DateTime::from_secs(NOW).try_into().unwrap();
        Listed(["i-listed".into()].into()).launches(&History {
            activities: activities.to_vec(),
            has_more,
            has_unreadable: false,
            now,
        })
    }

    #[test]
    fn a_failure_shows_only_while_it_is_the_latest_launch() {
        let failed = activity(LAUNCH, Status::Failed, 20);
        let age_with = |other: Activity| explain(&[other, failed.clone()], false).failed.map(|f| f.age.as_secs());
        assert_eq!(age_with(launch("i-listed", Status::PreInService, 30)), Some(20));
        assert_eq!(age_with(launch("i-listed", Status::Successful, 20)), Some(20));
        assert_eq!(age_with(launch("i-listed", Status::Cancelled, 10)), Some(10));
        assert_eq!(age_with(launch("i-listed", Status::Successful, 10)), None);
        assert_eq!(age_with(launch("i-listed", Status::PreInService, 10)), None);
    }

    #[test]
    fn other_kinds_of_activity_are_not_failed_launches() {
        let mut rebalancing = activity(LAUNCH, Status::Failed, 1);
        rebalancing.cause = Some("An instance was launched to aid in balancing the group's zones.".into());
        let warming = activity(&format!("{LAUNCH} into warm pool."), Status::Failed, 1);
        let terminating = activity("Terminating EC2 instance: i-1", Status::Failed, 1);
        assert_eq!(explain(&[rebalancing, warming, terminating], false).failed, None);
    }

    #[test]
    fn a_launch_counts_until_its_instance_is_listed_or_gone() {
        let removal = |age| activity("Terminating EC2 instance: i-new", Status::Successful, age);
        for (activities, expected) in [
            (vec![activity(LAUNCH, Status::WaitingForSpotInstanceId, 600)], 1),
            (vec![launch("i-new", Status::PreInService, 5)], 1),
            (vec![launch("i-listed", Status::PreInService, 5)], 0),
            (vec![launch("i-new", Status::Successful, 5)], 1),
            (vec![launch("i-new", Status::Successful, 600)], 0),
            (vec![launch("i-new", Status::Successful, 5), removal(2)], 0),
            (vec![launch("i-new", Status::Successful, 5), removal(9)], 1),
            (vec![launch("i-new", Status::Cancelled, 5)], 0),
        ] {
            assert_eq!(explain(&activities, false).under_way, expected, "{activities:?}");
        }
    }

    #[test]
    fn a_surge_is_what_aws_has_launched_in_place_of_machines_that_it_has_yet_to_remove() {
        let because = |cause: &str, mut activity: Activity| {
            activity.cause = Some(format!("At 2027-01-15T08:00:00Z an instance was {cause}."));
            activity
        };
        let refresh = |status, age| because("launched in response to an instance refresh", launch("i-1", status, age));
        let removal = |cause| because(cause, activity("Terminating EC2 instance: i-2", Status::InProgress, 1));
        let new = refresh(Status::Successful, 60);
        for (other, surge) in [
            (because("launched to aid in balancing the group's zones", launch("i-3", Status::PreInService, 5)), 2),
            (refresh(Status::Failed, 5), 1),
            (refresh(Status::Successful, 3600), 1),
            (because("started in response to a difference in capacity", launch("i-3", Status::Successful, 5)), 1),
            (removal("taken out of service in response to a user request, shrinking the capacity from 3 to 2"), 1),
            (removal("taken out of service in response to an instance refresh"), 0),
        ] {
            assert_eq!(explain(&[other.clone(), new.clone()], false).surge, surge, "{other:?}");
        }
    }

    #[test]
    fn a_page_that_may_hide_launches_says_so() {
        let unfinished = launch("i-listed", Status::InProgress, 1);
        assert!(!explain(&[unfinished.clone(), launch("i-1", Status::Failed, 1)], true).may_be_more);
        assert!(explain(&[unfinished], true).may_be_more);
    }
}
