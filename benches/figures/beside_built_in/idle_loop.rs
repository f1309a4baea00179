//! How long a real autoscaler's loop takes when there is nothing to do, by its own clock.
//!
//! Three autoscalers watch one cluster. They take turns, a loop each, while the other two are suspended, so that the
//! machine's drift affects all alike.

use std::{fs, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{
    process::Child,
    time::{Instant, sleep},
};

use super::{
    nodes::{self, UNTHROTTLED},
    providers::built_in,
};
use crate::{
    cluster::{Cluster, Setup},
    fakes::{Backend, GroupSpec, aws::FakeAws},
    support::{PATIENCE, Server, free_port, http, sum_of_series},
};

const GROUPS: usize = 20;

/// Nodes, and how many loops of each autoscaler are timed.
const SIZES: [(usize, usize); 3] = [(100, 21), (1000, 15), (5000, 9)];
const WARM_UP_LOOPS: usize = 2;

/// Every node is empty, so each loop weighs its removal, but none is ever tainted or removed.
const FLAGS: [&str; 4] =
    ["--scan-interval=1s", "--scale-down-unneeded-time=24h", "--max-bulk-soft-taint-count=0", "--v=0"];

/// Often enough to catch an autoscaler between two loops, and no more, since a scrape takes some of its time.
const SCRAPE_EVERY: Duration = Duration::from_millis(250);

pub async fn run() {
    println!("\nAn idle loop, as medians:\n");
    println!(
        "| Nodes | Built-in provider | Outrigger, TCP | Outrigger, socket | Socket under TCP (quartiles) | Calls \
         | Server's CPU, TCP | Server's CPU, socket |\n|---|---|---|---|---|---|---|---|"
    );
    let groups: Vec<_> = (0..GROUPS).map(|n| GroupSpec { max: 1000, ..GroupSpec::new(&format!("pool-{n}")) }).collect();
    let (cluster, aws) = (Cluster::without_autoscaler().await, FakeAws::start(&groups).await);
    for (size, loops) in SIZES {
        nodes::join(&cluster, &grow(&aws, size)).await;
        let [built_in, tcp, socket] = take_turns(&cluster, &aws, loops).await;
        let ms = |loops: &[Loop], seconds: fn(&Loop) -> f64| quartiles(loops.iter().map(seconds))[1] * 1000.0;
        let [low, gain, high] = quartiles(tcp.iter().zip(&socket).map(|(a, b)| 100.0 * (1.0 - b.seconds / a.seconds)));
        println!(
            "| {size} | {:.0} ms | {:.0} ms | {:.0} ms | {gain:.0}% ({low:.0} to {high:.0}) | {} | {:.0} ms | {:.0} ms |",
            ms(&built_in, |it| it.seconds),
            ms(&tcp, |it| it.seconds),
            ms(&socket, |it| it.seconds),
            quartiles(tcp.iter().map(|it| it.calls))[1],
            ms(&tcp, |it| it.server_cpu_seconds),
            ms(&socket, |it| it.server_cpu_seconds),
        );
    }
}

/// Adds machines evenly until there are `size` in all, and gives their providerIDs.
fn grow(aws: &FakeAws, size: usize) -> Vec<String> {
    let mut added = Vec::new();
    aws.edit(|account| {
        for group in account.groups.values_mut() {
            while group.machines.len() < size / GROUPS {
                added.push(group.add_machine("InService").provider_id());
                group.desired += 1;
            }
        }
    });
    added
}

/// The loops on the built-in provider, over TCP, and over the socket. One server answers on both.
async fn take_turns(cluster: &Cluster, aws: &FakeAws, loops: usize) -> [Vec<Loop>; 3] {
    let folder = tempfile::tempdir().unwrap();
    let socket = format!("unix:{}", folder.path().join("grpc.sock").display());
    let (config, listen) = (json!({"clouds": [aws.entry()]}), ["--listen", "127.0.0.1:0", "--listen", &socket]);
    let server = Server::spawn(Some(&config.to_string()), &listen, &aws.env()).await.ready().await;
    let over =
        |address: &str| Setup { cloud_config: json!({"address": address}).to_string(), ..Setup::new(&server, &[]) };

    let setups = [("built-in", built_in(aws)), ("tcp", over(&server.address)), ("socket", over(&socket))];
    let mut autoscalers = setups.map(|(name, setup)| Autoscaler::suspended(cluster, name, setup));
    let mut timed = [const { Vec::new() }; 3];
    let mut seen = [Totals::default(); 3];
    for round in 0..WARM_UP_LOOPS + loops {
        // TCP and the socket swap places, so that neither always follows the same one.
        for n in if round % 2 == 0 { [0, 1, 2] } else { [0, 2, 1] } {
            let (calls, cpu) = (calls_to(&server).await, cpu_seconds(&server));
            let now = autoscalers[n].run_until_past(seen[n]).await;
            let server_cpu_seconds = cpu_seconds(&server) - cpu;
            let before = std::mem::replace(&mut seen[n], now);
            if round >= WARM_UP_LOOPS {
                assert_eq!(now.loops, before.loops + 1.0, "a turn was more than one loop");
                let (seconds, calls) = (now.seconds - before.seconds, calls_to(&server).await - calls);
                timed[n].push(Loop { seconds, calls, server_cpu_seconds });
            }
        }
    }
    timed
}

struct Loop {
    seconds: f64,
    calls: f64,
    server_cpu_seconds: f64,
}

/// Since an autoscaler started.
#[derive(Clone, Copy, Default)]
struct Totals {
    loops: f64,
    seconds: f64,
}

struct Autoscaler {
    process: Child,
    metrics_url: String,
}

impl Autoscaler {
    fn suspended(cluster: &Cluster, name: &str, setup: Setup) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let setup = setup.with(&FLAGS).with(&UNTHROTTLED).with(&[format!("--address={address}")]);
        let this =
            Self { process: cluster.run_autoscaler(name, &setup), metrics_url: format!("http://{address}/metrics") };
        this.signal(Signal::STOP);
        this
    }

    /// Lets it run until it has ended another loop.
    async fn run_until_past(&mut self, seen: Totals) -> Totals {
        self.signal(Signal::CONT);
        let (client, began) = (http(), Instant::now());
        loop {
            sleep(SCRAPE_EVERY).await;
            if let Some(totals) = self.scrape(&client).await.filter(|totals| totals.loops > seen.loops) {
                self.signal(Signal::STOP);
                return totals;
            }
            assert_eq!(self.process.try_wait().unwrap(), None, "the autoscaler exited");
            assert!(began.elapsed() < PATIENCE, "the autoscaler ended no loop");
        }
    }

    /// Gives nothing while it is starting.
    async fn scrape(&self, client: &reqwest::Client) -> Option<Totals> {
        let text = client.get(&self.metrics_url).send().await.ok()?.text().await.ok()?;
        let errors = sum_of_series(&text, "cluster_autoscaler_errors_total", &[]);
        assert_eq!(errors.unwrap_or_default(), 0.0, "a loop was cut short by an error");
        let main = |part| {
            sum_of_series(
                &text,
                &format!("cluster_autoscaler_function_duration_seconds_{part}"),
                &[r#"function="main""#],
            )
        };
        Some(Totals { loops: main("count")?, seconds: main("sum")? })
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    }
}

async fn calls_to(server: &Server) -> f64 {
    server.metric("outrigger_rpcs_total", &[]).await.unwrap_or_default()
}

/// Of all its threads, in the kernel and outside it.
fn cpu_seconds(server: &Server) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let statistics = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    statistics.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
