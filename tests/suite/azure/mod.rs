//! Tests of the azure backend.
