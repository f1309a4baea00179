//! A fake of gce.
