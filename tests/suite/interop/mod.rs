//! Outrigger beside programs that others wrote. `.ci/interop` installs them and runs these tests.

mod grpcurl;
#[cfg(all(feature = "aws", feature = "azure", feature = "gce"))]
mod kubernetes;
mod prometheus;
