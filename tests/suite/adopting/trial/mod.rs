//! `outrigger trial`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStdout},
    time::timeout,
};

use super::{assert_says, file};
use crate::{
    fakes::{Backend, Fake, GroupSpec, Shortage},
    support::{PATIENCE, Ran, outrigger},
};

/// A trial that is running.
struct Trial {
    process: Child,
    stdout: BufReader<ChildStdout>,
    printed: String,
    _config: NamedTempFile,
}

impl Trial {
    fn start(config: &Value, env: &[(String, String)], args: &[&str]) -> Self {
        let (config, mut command) = (file(config.to_string()), outrigger());
        command.arg("trial").args(args).arg("--config").arg(config.path()).envs(env.iter().cloned());
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self {
            stdout: BufReader::new(process.stdout.take().unwrap()),
            process,
            printed: String::new(),
            _config: config,
        }
    }

    /// Vouches for being the only writer where the entry says to resize.
    fn on(cloud: &impl Backend) -> Self {
        let mut args = vec!["pool", "--yes", "--startup-wait=0s"];
        args.extend((cloud.entry()["growBy"] == "resize").then_some("--sole-writer"));
        Self::start(&json!({"clouds": [cloud.entry()]}), &cloud.env(), &args)
    }

    fn on_sim(group: Value, boot_time: &str, args: &[&str]) -> Self {
        let others = [json!({"name": "gpu-a", "max": 1}), json!({"name": "gpu-b", "max": 1})];
        let entry = json!({"provider": "sim", "bootTime": boot_time, "groups": [group, others[0], others[1]]});
        Self::start(&json!({"clouds": [entry]}), &[], args)
    }

    async fn until_it_says(&mut self, text: &str) {
        while !self.printed.contains(text) {
            let read = timeout(PATIENCE, self.stdout.read_line(&mut self.printed)).await;
            assert!(matches!(read, Ok(Ok(1..))), "no {text:?} in:\n{}", self.printed);
        }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    }

    async fn end(mut self) -> Ran {
        let read = timeout(PATIENCE, self.stdout.read_to_string(&mut self.printed)).await;
        assert!(read.is_ok(), "the trial did not end:\n{}", self.printed);
        let output = self.process.wait_with_output().await.unwrap();
        assert!(output.status.code().is_some(), "{output:?}");
        Ran { ok: output.status.success(), stdout: self.printed, stderr: String::from_utf8(output.stderr).unwrap() }
    }
}

#[tokio::test]
async fn a_trial_tells_each_step_with_its_time() {
    let ran = Trial::on_sim(json!({"name": "pool", "max": 3}), "0s", &["poo", "--yes"]).end().await;
    assert!(ran.ok, "{ran:?}");
    let steps = ran.stdout.lines().map(|line| line.trim().split_once(" s  ").unwrap());
    let (times, steps): (Vec<f64>, Vec<_>) =
        steps.map(|(time, step)| (time.parse::<f64>().unwrap(), step.split(", ").next().unwrap())).unzip();
    assert!(times.is_sorted() && steps[2].contains("no cloud shows whether a cluster-autoscaler"), "{ran:?}");
    assert_eq!(
        steps[3..10],
        [
            "asked for one machine",
            "resize from 0 to 1: accepted",
            "the machine is sim://sim/pool-1",
            "the machine is running",
            "removing sim://sim/pool-1",
            "delete [\"sim://sim/pool-1\"]: accepted",
            "the machine is gone",
        ]
    );
}

#[tokio::test]
async fn a_group_in_use_a_vague_name_or_no_confirmation_changes_nothing() {
    for (group, args, cause) in [
        (json!({"size": 1}), ["pool", "--yes"], "it is not empty"),
        (json!({"min": 1, "size": 0}), ["pool", "--yes"], "its min is 1"),
        (json!({"max": 0}), ["pool", "--yes"], "its max is 0"),
        (json!({"fault": "unfit"}), ["pool", "--yes"], "pinned at its size"),
        (json!({"fault": "unreachable"}), ["pool", "--yes"], "cannot read sim"),
        (json!({}), ["gpu", "--yes"], "gpu-a, gpu-b"),
        (json!({}), ["nowhere", "--yes"], "nowhere"),
        (json!({}), ["pool", "--timeout=1m"], "give --yes"),
    ] {
        let mut whole = json!({"name": "pool", "max": 3});
        whole.as_object_mut().unwrap().extend(group.as_object().unwrap().clone());
        let ran = Trial::on_sim(whole, "0s", &args).end().await;
        assert!(!ran.ok && ran.stderr.contains(cause) && !ran.stdout.contains("asked for"), "{group}: {ran:?}");
    }
}

#[tokio::test]
async fn a_machine_that_is_too_slow_is_removed_and_a_second_interrupt_says_what_is_left() {
    let mut trial = Trial::on_sim(json!({"name": "pool", "max": 3}), "1h", &["pool", "--yes", "--timeout=1s"]);
    trial.until_it_says("pool-1\"]: accepted").await;
    trial.signal(Signal::HUP);
    trial.until_it_says("cleaning up").await;
    trial.signal(Signal::INT);
    let ran = trial.end().await;
    assert_says(&ran.stderr, &["not running within the --timeout", "sim://sim/pool-1, whose delete has not been seen"]);
}

async fn empty<F: Fake>() -> F {
    F::start(&[GroupSpec::new("pool")]).await
}

#[track_caller]
fn assert_holds(cloud: &impl Fake, machines: &[String], ran: &Ran) {
    let truth = cloud.truth("pool");
    assert_eq!(
        (truth.size as usize, &truth.machines[..], truth.victims.len()),
        (machines.len(), machines, 0),
        "{ran:?}"
    );
}

async fn one_machine_comes_and_goes<F: Fake>() {
    let cloud = F::start(&[GroupSpec::new("pool"), GroupSpec::new("other").size(1)]).await;
    let ran = Trial::on(&cloud).end().await;
    assert!(ran.ok && ran.stdout.contains("the trial passed"), "{ran:?}");
    assert_holds(&cloud, &[], &ran);
    assert_eq!((cloud.truth("pool").writes, cloud.truth("other").writes), (2, 0));
}

async fn a_failed_launch_is_reported_and_given_back<F: Fake>() {
    let cloud = F::start(&[GroupSpec::new("pool").limit(0, Shortage::Stockout)]).await;
    let ran = Trial::on(&cloud).end().await;
    assert_says(&ran.stderr, &["left nothing behind", "the launch failed", F::words_for(Shortage::Stockout).0]);
    assert_holds(&cloud, &[], &ran);
}

async fn every_interrupt_is_followed_by_a_clean_up<F: Fake>() {
    let interrupted = async |signal, name| {
        let cloud = empty::<F>().await;
        let mut trial = Trial::on(&cloud);
        trial.until_it_says("asked for one machine").await;
        trial.signal(signal);
        let ran = trial.end().await;
        assert_says(&ran.stderr, &["left nothing behind", name]);
        assert_holds(&cloud, &[], &ran);
    };
    tokio::join!(
        interrupted(Signal::INT, "SIGINT"),
        interrupted(Signal::TERM, "SIGTERM"),
        interrupted(Signal::HUP, "SIGHUP")
    );
}

/// `stall` keeps the trial's machine from running. `arrive` ends that, adds someone else's machine, and gives its id.
async fn a_stranger_is_left_alone<F: Fake>(stall: impl Fn(&F), after: &str, arrive: impl Fn(&F) -> String) {
    let cloud = empty::<F>().await;
    stall(&cloud);
    let mut trial = Trial::on(&cloud);
    trial.until_it_says(after).await;
    let stranger = arrive(&cloud);
    let ran = trial.end().await;
    assert!(ran.ok && ran.stdout.contains("left alone") && ran.stdout.contains("the size is 1, with"), "{ran:?}");
    assert_holds(&cloud, &[stranger], &ran);
}

/// Each denial comes with words that name the permission.
async fn denials_are_named<F: Fake>(growth: (impl Fn(&F), &str), deletes: (impl Fn(&F), &str)) {
    let (cannot_grow, cannot_delete) = (empty::<F>().await, empty::<F>().await);
    growth.0(&cannot_grow);
    deletes.0(&cannot_delete);
    let (ungrown, undeleted) = tokio::join!(Trial::on(&cannot_grow).end(), Trial::on(&cannot_delete).end());
    assert_says(&ungrown.stderr, &["left nothing behind", growth.1]);
    assert_holds(&cannot_grow, &[], &ungrown);
    let left = format!("for you to remove:\n  the machine {}", cannot_delete.truth("pool").machines[0]);
    assert_says(&undeleted.stderr.to_lowercase(), &[&deletes.1.to_lowercase(), &left.to_lowercase()]);
}

#[cfg(any(feature = "aws", feature = "azure", feature = "gce"))]
macro_rules! on_every_cloud {
    ($cloud:ty) => {
        on_every_cloud! { $cloud:
            one_machine_comes_and_goes,
            a_failed_launch_is_reported_and_given_back,
            every_interrupt_is_followed_by_a_clean_up
        }
    };
    ($cloud:ty: $($test:ident),*) => {$(
        #[tokio::test]
        async fn $test() {
            super::$test::<$cloud>().await;
        }
    )*};
}

// Declared after the macro, which they use.
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "aws")]
mod aws_by_launch;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "gce")]
mod gce;
