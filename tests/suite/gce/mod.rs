//! Tests of the gce backend.
