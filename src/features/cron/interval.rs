//! A line such as `@every 5m`, or `@every 1d + 45m` with an offset.
//!
//! It counts from the epoch, not from a boot, so that all processes agree on its occurrences and a deploy moves none.

const DAY: f64 = 86_400.0;
const LONGEST: f64 = 3650.0 * DAY;
const FORM: &str = "a duration such as 45s, 1h30m or 2 days";

pub(super) struct Interval {
    seconds: i64,
    offset: i64,
}

impl Interval {
    /// Takes what follows `@every`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (period, offset) = text.split_once('+').unwrap_or((text, "0"));
        match whole_seconds(period)? {
            0 => Err("an interval must be 1 second or more".into()),
            seconds => Ok(Self { seconds, offset: whole_seconds(offset)? }),
        }
    }

    pub fn next_after(&self, second: i64) -> Option<i64> {
        let into_period = second.checked_sub(self.offset)?.rem_euclid(self.seconds);
        second.checked_add(self.seconds - into_period)
    }
}

fn whole_seconds(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let seconds = seconds(text).ok_or_else(|| format!("{text:?} is not {FORM}"))?;
    // A decimal such as 1.1h is not exact in binary.
    if seconds > LONGEST || (seconds - seconds.round()).abs() > 1e-6 {
        return Err(format!("{text:?} must be whole seconds, and 10 years at most"));
    }
    Ok(seconds.round() as i64)
}

/// Reads the units of Fugit, which is sidekiq-scheduler's parser.
fn seconds(text: &str) -> Option<f64> {
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (text, None);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeral(c)).unwrap_or(rest.len()));
        let (words, after) = after.split_at(after.find(is_numeral).unwrap_or(after.len()));
        let unit = words.trim_end().trim_end_matches("and").trim_matches([' ', ',']);
        let length = if words.is_empty() { 1.0 } else { unit_seconds(unit)? };
        total = Some(total.unwrap_or(0.0) + number.parse::<f64>().ok()? * length);
        rest = after;
    }
    total
}

fn unit_seconds(unit: &str) -> Option<f64> {
    // Only their case tells months from minutes.
    let unit = if unit == "M" { "month".into() } else { unit.to_lowercase() };
    Some(match unit.as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => 7.0 * DAY,
        "month" | "months" => 30.0 * DAY,
        "y" | "year" | "years" => 365.0 * DAY,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_write_them() {
        let durations = [
            ("45s", 45),
            ("300", 300),
            ("1h30m", 5400),
            ("1.1 hours", 3960),
            ("2 hours and 30 minutes", 9000),
            ("1 Day, 2 hours, and 5 secs", 93_605),
            ("1M", 2_592_000),
            ("1m10", 70),
        ];
        for (text, seconds) in durations {
            assert_eq!(Interval::parse(text).unwrap().seconds, seconds, "{text}");
        }
    }

    #[test]
    fn refuses_what_it_would_misread() {
        for text in ["", "m", "0s", "0.5s", "500ms", "-5m", "1 5m", "1,5h", "5m UTC", "11y", "1..2h", "5m +", "5é"] {
            assert!(Interval::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_from_the_epoch_and_its_offset() {
        let next = |text, after| Interval::parse(text).unwrap().next_after(after).unwrap();
        assert_eq!([next("7m", 0), next("7m", 419), next("7m", 420)], [420, 420, 840]);
        assert_eq!([next("1h + 45m", 0), next("1h + 45m", 2700), next("30s + 2m", 0)], [2700, 6300, 30]);
    }
}
