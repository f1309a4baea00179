//! What `cargo package` keeps, which is all that `cargo install` has to build from.

use std::{collections::HashSet, fs, path::PathBuf};

use tokio::process::Command;

use crate::support::{output_of, repository_file};

#[tokio::test]
#[ignore = "needs cargo"]
async fn the_package_holds_every_file_that_the_build_reads() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--offline", "--allow-dirty"]).current_dir(repository_file(""));
    let listed = output_of(&mut cargo, "").await.unwrap();
    let packaged: HashSet<_> = listed.lines().filter_map(|path| fs::canonicalize(repository_file(path)).ok()).collect();

    let mut needed = Vec::from(["Cargo.lock", "build.rs", "proto", "src"].map(repository_file).map(PathBuf::from));
    while let Some(path) = needed.pop() {
        if path.is_dir() {
            needed.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        assert!(packaged.contains(&path.canonicalize().unwrap()), "the package lacks {}", path.display());
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let included = ["include_str!(\"", "include_bytes!(\""].iter().flat_map(|it| source.split(it).skip(1));
            needed.extend(included.map(|rest| path.with_file_name(rest.split('"').next().unwrap())));
        }
    }
}
