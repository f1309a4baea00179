//! A fake of azure.
