//! A fake of aws.
