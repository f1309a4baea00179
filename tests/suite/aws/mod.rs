//! Tests of the aws backend.
