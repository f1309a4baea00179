//! Durations, as users write them in the autoscaler's flags and tags.

use std::time::Duration;

use jiff::fmt::friendly::SpanParser;
use serde::Deserializer;

use super::{invalid::Invalid, scalar};

/// Parses the likes of `10m0s`, `1.5h` and `0`. It must not be negative, and must fit the wire.
pub fn parse(text: &str) -> Result<Duration, Invalid> {
    // Go needs no unit on a zero, and no zero before a point.
    let whole =
        if text == "0" { "0s".to_owned() } else { format!("{}{text}", if text.starts_with('.') { "0" } else { "" }) };
    let duration =
        SpanParser::new().parse_unsigned_duration(whole).ok().filter(|it| i64::try_from(it.as_nanos()).is_ok());
    duration.ok_or_else(|| Invalid::new(text, "a duration with a unit, such as 30s, 10m or 1h30m"))
}

/// For `#[serde(deserialize_with)]`, on a `Duration` or an `Option` of one.
pub fn deserialize<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    scalar::parse_with(deserializer, parse).map(T::from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn go_spellings_have_their_value() {
        for (text, millis) in
            [("0", 0), ("10m0s", 600_000), ("1.5h", 5_400_000), (".5s", 500), ("+2s", 2000), ("2000µs", 2)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "600", "1d", "-1s", "s", ".s", "1.2.3s", "1H", "1m30", "2562048h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_fits_the_wire(text in r"([0-9]{0,42}\.?[0-9]{0,42}(ns|us|ms|s|m|h)){1,3}|\PC*") {
            prop_assert!(parse(&text).map_or(true, |duration| duration.as_nanos() <= i64::MAX as u128));
        }

        #[test]
        fn parts_add_up(h in 0..9999_u64, m in 0..9999_u64, s in 0..9999_u64) {
            prop_assert_eq!(parse(&format!("{h}h{m}m{s}s")), Ok(Duration::from_secs(h * 3600 + m * 60 + s)));
        }
    }
}
