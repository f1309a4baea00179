//! The Dockerfile, built by buildah on stand-ins for its base images.

use std::{env, fs, path::Path, process::Child};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{free_port, output_of, outrigger, program, repository_file, until};

/// Tells a buildah that is not the system's own where its helper programs are.
const HELPERS_VARIABLE: &str = "CONTAINERS_HELPER_BINARY_DIR";

/// A container of the image, in a store of its own. It is stopped and removed when dropped.
struct Container {
    store: TempDir,
    entrypoint: Option<Child>,
}

impl Container {
    async fn with_no_cloud() -> Self {
        let this = Self { store: TempDir::new().unwrap(), entrypoint: None };
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("image");
        fs::create_dir_all(&cache).unwrap();
        // It keeps the user's variables, which say where Rust is.
        let mut build = Command::new(repository_file(".ci/build-image"));
        build.args([this.store.path(), &cache]).arg("--build-arg=CLOUDS=");
        output_of(&mut build, "").await.unwrap_or_else(|complaint| panic!("{complaint}"));
        this
    }

    fn buildah(&self) -> Command {
        let mut buildah = program("buildah");
        buildah.envs(env::var_os(HELPERS_VARIABLE).map(|folder| (HELPERS_VARIABLE, folder)));
        buildah.arg("--root").arg(self.store.path().join("images"));
        buildah.arg("--runroot").arg(self.store.path().join("run")).arg("--storage-driver=vfs");
        buildah
    }

    async fn config(&self) -> Value {
        let text = output_of(self.buildah().args(["inspect", "--type=image", "outrigger"]), "").await.unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["OCIv1"]["config"].take()
    }

    /// Runs what is added as the image's user, with the variables that keep the SDKs on loopback.
    fn exec(&self) -> Command {
        let mut buildah = self.buildah();
        buildah.args(["run", "--isolation=chroot"]);
        for (name, value) in outrigger().as_std().get_envs() {
            buildah.arg(format!("--env={}={}", name.display(), value.unwrap().display()));
        }
        buildah.args(["outrigger", "--"]);
        buildah
    }

    async fn start(&mut self, args: &[&str]) {
        // `buildah run` does not use it by itself.
        let entrypoint: Vec<String> = serde_json::from_value(self.config().await["Entrypoint"].take()).unwrap();
        let log = fs::File::create(self.store.path().join("log")).unwrap();
        self.entrypoint = Some(self.exec().args(entrypoint).args(args).stderr(log).as_std_mut().spawn().unwrap());
    }

    fn log(&self) -> String {
        fs::read_to_string(self.store.path().join("log")).unwrap()
    }

    fn is_running(&mut self) -> bool {
        self.entrypoint.as_mut().is_some_and(|buildah| buildah.try_wait().unwrap().is_none())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if self.is_running()
            && let Some(mut buildah) = self.entrypoint.take()
        {
            // Not SIGKILL, so that it can stop the server first.
            kill_process(Pid::from_child(&buildah), Signal::TERM).ok();
            buildah.wait().ok();
        }
        // Without root, some of the store's files can be removed only through buildah.
        self.buildah().as_std_mut().args(["rmi", "--all", "--force"]).output().ok();
    }
}

#[tokio::test]
#[ignore = "needs buildah"]
async fn the_image_serves_its_demo_without_root() {
    let mut container = Container::with_no_cloud().await;
    // Kubernetes' runAsNonRoot accepts only a number.
    assert_eq!(container.config().await["User"], "65532:65532");

    let address = format!("127.0.0.1:{}", free_port());
    container.start(&["serve", "--demo", "--listen", &address, "--admin-listen=127.0.0.1:0"]).await;
    until("the demo lists its groups", async || {
        assert!(container.is_running(), "the server ended:\n{}", container.log());
        // By its bare name, as the manual's `kubectl exec` has it.
        let groups = output_of(container.exec().args(["outrigger", "groups", "--server", &address]), "").await;
        groups.is_ok_and(|groups| groups.contains("database"))
    })
    .await;
}
