//! Durations in Go's grammar, which is what users write in the autoscaler's flags and tags.

use std::time::Duration;

use serde::Deserializer;

use super::{Invalid, scalar};

/// Parses the likes of `10m0s`, `1.5h` and `0`. Negative durations have no use here and are refused.
pub fn parse(text: &str) -> Result<Duration, Invalid> {
    parse_nanos(text.strip_prefix('+').unwrap_or(text))
        .and_then(|nanos| i64::try_from(nanos).ok())
        .map(|nanos| Duration::from_nanos(nanos.unsigned_abs()))
        .ok_or_else(|| Invalid::new(text, "a duration with a unit, such as 30s, 10m or 1h30m"))
}

fn parse_nanos(mut rest: &str) -> Option<u128> {
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10_u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
        total = total.checked_add(digits.checked_mul(nanos_in(unit)?)? / divisor)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn nanos_in(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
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
            [("0", 0), ("10m0s", 600_000), ("1.5h", 5_400_000), (".5s", 500), ("+1s1s", 2000), ("2000µs", 2)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "600", "1d", "-1s", "1h 30m", "s", ".s", "1.2.3s", "1H", "1m30", "2562048h"] {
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
