//! Compiles the protocol in pure Rust, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    // Reflection describes only the services of the listener that it is on.
    let reflected = protox::compile(["externalgrpc.proto", "operator.proto"], ["proto"])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), reflected.encode_to_vec())?;
    let mut descriptors = protox::compile(["externalgrpc.proto", "operator.proto", "expander.proto"], ["proto"])?;
    // A group's options stay bytes, which is the same on the wire, since decoding would drop the fields that we lack.
    let fields = descriptors.file.iter_mut().flat_map(|file| &mut file.message_type).flat_map(|it| &mut it.field);
    for field in fields.filter(|field| field.type_name().ends_with(".NodeGroupAutoscalingOptions")) {
        field.set_type(protox::prost_reflect::prost_types::field_descriptor_proto::Type::Bytes);
        (field.type_name, field.proto3_optional) = (None, Some(true));
    }
    tonic_prost_build::configure()
        .btree_map(".")
        // The commands print these messages as they are.
        .message_attribute(".outrigger.operator", r#"#[derive(serde::Serialize)] #[serde(rename_all = "camelCase")]"#)
        .include_file("proto.rs")
        .compile_fds(descriptors)?;

    // The SDKs' relocations take 2 MiB of resident memory unless they are packed, which glibc allows from 2.36.
    if env::var("HOST")? == env::var("TARGET")? && glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut parts = answer.trim().strip_prefix("glibc ")?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
