//! Trials on AWS, growing by launch.

use super::*;
use crate::fakes::aws::LaunchingAws;

on_every_cloud!(LaunchingAws);

#[tokio::test]
async fn a_stranger_is_left_alone() {
    let (stall, arrive) = (|aws: &LaunchingAws| aws::stall(&aws.0), |aws: &LaunchingAws| aws::arrive(&aws.0));
    super::a_stranger_is_left_alone(stall, "the machine is aws", arrive).await;
}

#[tokio::test]
async fn a_denied_launch_fails_the_trial_and_no_resize_stands_in() {
    let aws = empty::<LaunchingAws>().await;
    aws.0.edit(|account| account.policy.remove("autoscaling:LaunchInstances"));
    let ran = Trial::on(&aws).end().await;
    assert_eq!(aws.truth("pool").writes, 0);
    assert_says(&ran.stderr, &["left nothing behind", "autoscaling:LaunchInstances"]);
    assert_holds(&aws, &[], &ran);
}
