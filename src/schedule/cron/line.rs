//! A cron line with its time zone. Times are whole seconds since the epoch.

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime, fmt::temporal::DateTimeParser};

const FORMS: &str = "five fields, six with seconds first, or a name such as @daily, then an optional time zone";

pub(crate) struct Line {
    cron: croner::Cron,
    zone: TimeZone,
}

impl Line {
    /// A line without a zone takes `default_zone`, or else the system's.
    pub fn parse(text: &str, default_zone: Option<&str>) -> Result<Self, String> {
        let mut fields: Vec<_> = text.split_whitespace().collect();
        let least = if text.trim_start().starts_with('@') { 1 } else { 5 };
        let own_zone = fields.last().filter(|_| fields.len() > least).and_then(|last| zone(last));
        if own_zone.is_some() {
            fields.pop();
        }
        let zone = match (own_zone, default_zone) {
            (Some(zone), _) => zone,
            (None, Some(name)) => zone(name).ok_or_else(|| format!("the time zone {name:?} is unknown"))?,
            (None, None) => TimeZone::system(),
        };
        // A list or range of hours is a fixed time too, which runs once on both daylight-saving days.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.sloppy_ranges(true).build().parse(&fields.join(" "));
        let line = Self { cron: cron.map_err(|error| format!("{text:?} is not {FORMS} ({error})"))?, zone };
        line.next_after(Timestamp::now().as_second()).map(|_| line).ok_or_else(|| format!("{text:?} never comes due"))
    }

    pub fn next_after(&self, second: i64) -> Option<i64> {
        Some(self.cron.find_next_occurrence(&self.at(second)?, false).ok()?.timestamp().as_second())
    }

    /// The occurrences after `after`, up to and including `until`.
    pub fn between(&self, after: i64, until: i64) -> impl Iterator<Item = i64> {
        std::iter::successors(self.next_after(after), |last| self.next_after(*last)).take_while(move |at| *at <= until)
    }

    /// The last of [`Self::between`]. It searches forwards, so that daylight saving is judged one way only.
    pub fn latest(&self, after: i64, until: i64) -> Option<i64> {
        let mut reach = 1;
        loop {
            let from = until.saturating_sub(reach).max(after);
            let found = self.between(from, until).last();
            if found.is_some() || from == after {
                return found;
            }
            reach *= 2;
        }
    }

    pub fn zone_name(&self) -> Option<&str> {
        self.zone.iana_name()
    }

    fn at(&self, second: i64) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(second).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

/// A name such as `Europe/Berlin`, or an offset such as `+02:00`.
fn zone(name: &str) -> Option<TimeZone> {
    match name {
        "Z" => Some(TimeZone::fixed(Offset::UTC)),
        offset if offset.starts_with(['+', '-']) && offset.len() > 3 => {
            DateTimeParser::new().parse_time_zone(offset).ok()
        }
        name => TimeZone::get(name).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(time: &str) -> i64 {
        time.parse::<Timestamp>().unwrap().as_second()
    }

    fn runs(line: &str, from: &str, until: &str) -> Vec<String> {
        let line = Line::parse(line, Some("UTC")).unwrap();
        let (from, until) = (second(from), second(until));
        // Polling second by second must agree with one long look.
        let polled: Vec<_> = (from..until).step_by(60).filter_map(|at| line.latest(at, at + 60)).collect();
        assert_eq!(polled, line.between(from, until).collect::<Vec<_>>());
        polled.iter().map(|at| Timestamp::from_second(*at).unwrap().to_string()).collect()
    }

    #[test]
    fn a_fixed_time_runs_once_on_both_daylight_saving_days() {
        let spring = runs("30 2 * * * America/New_York", "2026-03-08T00:00Z", "2026-03-09T00:00Z");
        assert_eq!(spring, ["2026-03-08T07:00:00Z"]);
        let autumn = runs("30 1,13 * * * America/New_York", "2026-11-01T00:00Z", "2026-11-02T00:00Z");
        assert_eq!(autumn, ["2026-11-01T05:30:00Z", "2026-11-01T18:30:00Z"]);
    }

    #[test]
    fn an_interval_keeps_its_pace_through_the_repeated_hour() {
        assert_eq!(runs("*/30 * * * * America/New_York", "2026-11-01T04:00Z", "2026-11-01T08:00Z").len(), 8);
    }

    #[test]
    fn reads_seconds_names_and_offsets() {
        let (from, until) = ("2026-01-05T00:00Z", "2026-01-06T00:00Z");
        assert_eq!(runs("15 0 9 * * MON", from, until), ["2026-01-05T09:00:15Z"]);
        assert_eq!(runs("@daily Asia/Tokyo", from, until), ["2026-01-05T15:00:00Z"]);
        assert_eq!(runs("0 9 * * * +02:00", from, until), ["2026-01-05T07:00:00Z"]);
    }

    #[test]
    fn refuses_what_it_would_misread() {
        let lines = [
            "every day at five",
            "",
            "61 * * * *",
            "0 9 * * * Mars/Olympus",
            "0 0 30 2 *",
            "0 0 0 * * * 2030",
            "0 9 * * sun%2",
        ];
        for line in lines {
            assert!(Line::parse(line, None).is_err(), "{line}");
        }
    }
}
