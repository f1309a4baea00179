//! Trials on AWS, growing by resize.

use std::time::Duration;

use super::*;
use crate::fakes::aws::{FakeAws, Fault};

on_every_cloud!(FakeAws);

#[tokio::test]
async fn a_group_that_resizes_is_tried_only_if_someone_vouches_that_nothing_else_resizes_it() {
    let aws = empty::<FakeAws>().await;
    let ran = Trial::start(&json!({"clouds": [aws.entry()]}), &aws.env(), &["pool", "--yes"]).end().await;
    assert_says(&ran.stderr, &["nothing was changed", "--sole-writer"]);
    assert_eq!(aws.truth("pool").writes, 0);
}

pub fn stall(aws: &FakeAws) {
    aws.edit(|account| account.group("pool").stall_at = Some("Pending"));
}

pub fn arrive(aws: &FakeAws) -> String {
    aws.edit(|account| {
        account.group("pool").stall_at = None;
        account.group("pool").desired += 1;
        account.group("pool").add_machine("InService").provider_id()
    })
}

#[tokio::test]
async fn a_stranger_is_left_alone() {
    super::a_stranger_is_left_alone(stall, "the machine is aws", arrive).await;
}

#[tokio::test]
async fn denials_are_named() {
    let deny = |action: &'static str| (move |aws: &FakeAws| aws.edit(|it| _ = it.policy.remove(action)), action);
    super::denials_are_named(
        deny("autoscaling:SetDesiredCapacity"),
        deny("autoscaling:TerminateInstanceInAutoScalingGroup"),
    )
    .await;
}

#[tokio::test]
async fn where_a_size_cannot_tell_whose_a_machine_is_none_is_removed() {
    let aws = empty::<FakeAws>().await;
    aws.edit(|account| account.group("pool").launch_delay = Duration::from_hours(1));
    let mut trial = Trial::on(&aws);
    trial.until_it_says("resize from 0 to 1: accepted").await;
    let stranger = arrive(&aws);
    let ran = trial.end().await;
    assert_says(&ran.stderr, &["someone else has changed", "perhaps one machine of pool, whose size is 2", &stranger]);
    assert_eq!((aws.truth("pool").writes, aws.truth("pool").machines), (1, vec![stranger]));
}

#[tokio::test]
async fn a_lost_reply_to_the_delete_is_settled_by_a_read() {
    let aws = empty::<FakeAws>().await;
    aws.edit(|account| account.next("TerminateInstanceInAutoScalingGroup", Fault::LoseReply));
    let ran = Trial::on(&aws).end().await;
    assert!(ran.ok && ran.stdout.contains("unknown outcome"), "{ran:?}");
    assert_holds(&aws, &[], &ran);
}

#[tokio::test]
async fn a_machine_that_replaces_the_trials_is_named() {
    let aws = empty::<FakeAws>().await;
    let replace = Fault::After(Box::new(|account| {
        account.group("pool").machines.clear();
        account.group("pool").add_machine("InService");
    }));
    aws.edit(|account| account.next("TerminateInstanceInAutoScalingGroup", replace));
    let ran = Trial::on(&aws).end().await;
    assert_says(&ran.stderr, &["not seen to fall", "for you to remove", &aws.truth("pool").machines[0]]);
}

async fn spoiling_resizes(times: usize, fault: impl Fn() -> Fault) -> FakeAws {
    let aws = empty::<FakeAws>().await;
    aws.edit(|account| (0..times).for_each(|_| account.next("SetDesiredCapacity", fault())));
    aws
}

#[tokio::test]
async fn with_no_resize_acknowledged_a_machine_is_only_named() {
    let aws = spoiling_resizes(100, || Fault::Reply(503, String::new())).await;
    let mut trial = Trial::on(&aws);
    trial.until_it_says("unknown outcome").await;
    let stranger = arrive(&aws);
    let ran = trial.end().await;
    assert_says(&ran.stderr, &["never acknowledged", "perhaps one machine of pool, whose size is 1", &stranger]);
    assert_holds(&aws, &[stranger], &ran);
}

#[tokio::test]
async fn a_resize_that_may_yet_land_is_named_though_the_group_is_empty() {
    let lost = async |times, args: &[&str]| {
        let aws = spoiling_resizes(times, || Fault::LandLate).await;
        let mut trial = Trial::start(&json!({"clouds": [aws.entry()]}), &aws.env(), args);
        trial.until_it_says("unknown outcome").await;
        trial.until_it_says(if times == 1 { "removing" } else { "the capacity to be given back" }).await;
        let ran = trial.end().await;
        assert_says(&ran.stderr, &["for you to remove:\n  a write to pool whose outcome is not known"]);
        assert_holds(&aws, &[], &ran);
    };
    let args = ["pool", "--yes", "--sole-writer", "--startup-wait=0s", "--timeout=20s"];
    // A repeat is accepted, or none is.
    tokio::join!(lost(1, &args), lost(100, &args));
}

#[tokio::test]
async fn a_throttled_resize_is_made_again_only_if_the_group_is_still_empty() {
    let (calm, busy) = tokio::join!(spoiling_resizes(1, || Fault::Throttle), spoiling_resizes(1, || Fault::Throttle));
    let (undisturbed, mut disturbed) = (Trial::on(&calm), Trial::on(&busy));
    disturbed.until_it_says("throttled").await;
    let stranger = arrive(&busy);
    let (passed, withdrawn) = tokio::join!(undisturbed.end(), disturbed.end());
    assert!(passed.ok, "{passed:?}");
    assert_says(&withdrawn.stderr, &["left nothing behind", "the request was withdrawn"]);
    assert_holds(&busy, &[stranger], &withdrawn);
}

#[tokio::test]
async fn capacity_that_cannot_be_given_back_is_named() {
    let aws = FakeAws::start(&[GroupSpec::new("pool").limit(0, Shortage::Quota)]).await;
    let mut trial = Trial::on(&aws);
    trial.until_it_says("resize from 0 to 1: accepted").await;
    aws.edit(|account| account.policy.remove("autoscaling:SetDesiredCapacity"));
    trial.until_it_says("resize from 1 to 0: refused").await;
    trial.signal(Signal::TERM);
    trial.until_it_says("cleaning up").await;
    trial.signal(Signal::INT);
    assert_says(&trial.end().await.stderr, &["VcpuLimitExceeded", "lower the size of pool by 1"]);
    assert_eq!(aws.truth("pool").size, 1);
}

#[tokio::test]
async fn a_group_that_fills_during_the_start_up_wait_is_refused() {
    let aws = empty::<FakeAws>().await;
    let mut trial = Trial::start(
        &json!({"clouds": [aws.entry()]}),
        &aws.env(),
        &["pool", "-y", "--sole-writer", "--startup-wait=10s"],
    );
    trial.until_it_says("waiting until 10 s have passed").await;
    arrive(&aws);
    assert_says(&trial.end().await.stderr, &["it is not empty"]);
    assert_eq!(aws.truth("pool").writes, 0);
}

#[tokio::test]
async fn a_group_that_another_service_manages_is_refused() {
    let aws = empty::<FakeAws>().await;
    aws.edit(|account| account.group("pool").fields["Operator"] = json!({"Principal": "ecs.amazonaws.com"}));
    assert_says(&Trial::on(&aws).end().await.stderr, &["unfit for a trial", "ecs.amazonaws.com"]);
}
