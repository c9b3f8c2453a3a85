//! A cron line with its time zone. Times are whole seconds since the epoch.

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;

use super::interval::Interval;
use super::pattern::Pattern;
use super::syntax;
use super::zone::Zone;

const FORMS: &str = "five fields, six with seconds first, or a name such as @daily, then an optional time zone";

pub(crate) struct Line {
    fields: LineFields,
    zone: Zone,
    has_own_zone: bool,
}

enum LineFields {
    /// Whatever sidekiq-cron can read has the meaning that it has there.
    Fugit(Pattern),
    /// Forms that it cannot read, most of them Quartz's: `?`, `15W`, `5L`, `+MON`.
    Extended(Box<croner::Cron>),
    Every(Interval),
}

impl LineFields {
    fn parse(words: &[&str]) -> Result<Self, String> {
        if let Some(pattern) = syntax::parse(words) {
            return Ok(Self::Fugit(pattern));
        }
        if words.iter().any(|word| word.contains('~')) {
            return Err("~ picks a time at random, so processes would not agree on it".into());
        }
        Self::extended(&words.join(" "))
    }

    fn extended(fields: &str) -> Result<Self, String> {
        // A list or range of hours is a fixed time too, which runs once on both daylight-saving days.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.sloppy_ranges(true).build().parse(fields);
        cron.map(|cron| Self::Extended(Box::new(cron))).map_err(|error| error.to_string())
    }
}

impl Line {
    /// A line without a zone takes `default_zone`, or else the system's.
    pub fn parse(text: &str, default_zone: Option<&str>) -> Result<Self, String> {
        if let Some(interval) = text.trim_start().strip_prefix("@every") {
            return Ok(Self {
                fields: LineFields::Every(Interval::parse(interval)?),
                zone: Zone::utc(),
                has_own_zone: true,
            });
        }
        let mut words: Vec<_> = text.split_whitespace().collect();
        let least = if text.trim_start().starts_with('@') { 1 } else { 5 };
        let own_zone = words.last().filter(|_| words.len() > least).and_then(|last| Zone::on_line(last));
        let has_own_zone = own_zone.is_some();
        if has_own_zone {
            words.pop();
        }
        let zone = match (own_zone, default_zone) {
            (Some(zone), _) => zone,
            (None, Some(name)) => Zone::named(name).ok_or_else(|| format!("the time zone {name:?} is unknown"))?,
            (None, None) => Zone::system(),
        };
        let fields = LineFields::parse(&words).map_err(|error| format!("{text:?} is not {FORMS} ({error})"))?;
        let line = Self { fields, zone, has_own_zone };
        line.next_after(Timestamp::now().as_second()).map(|_| line).ok_or_else(|| format!("{text:?} never comes due"))
    }

    pub fn next_after(&self, second: i64) -> Option<i64> {
        let after = Timestamp::from_second(second).ok()?;
        let next = match &self.fields {
            LineFields::Fugit(pattern) => pattern.next_after(after, &self.zone.rules)?,
            LineFields::Every(interval) => return interval.next_after(second),
            LineFields::Extended(cron) => {
                cron.find_next_occurrence(&after.to_zoned_datetime(self.zone.rules.clone()), false).ok()?.timestamp()
            }
        };
        Some(next.as_second())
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

    pub fn local_time(&self, second: i64) -> Option<String> {
        let time = Timestamp::from_second(second).ok()?.to_zoned_datetime(self.zone.rules.clone());
        Some(time.strftime("%a %F %T %:z").to_string())
    }

    pub fn zone_name(&self) -> Option<&str> {
        self.zone.name.as_deref()
    }

    pub fn has_own_zone(&self) -> bool {
        self.has_own_zone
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
        let gap_ends_next_day = runs("30 23 * * 6 America/Nuuk", "2026-03-28T00:00Z", "2026-03-30T00:00Z");
        assert_eq!(gap_ends_next_day, ["2026-03-29T01:00:00Z"]);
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

    fn next_five(line: &str, after: i64) -> Vec<i64> {
        Line::parse(line, Some("UTC")).unwrap().between(after, i64::MAX).take(5).collect()
    }

    #[test]
    fn runs_when_fugit_does() {
        let utc = |time: &str| second(&format!("{time}Z"));
        let table = include_str!("../../../spec/fixtures/fugit_occurrences.txt");
        for row in table.lines().filter(|row| !row.starts_with('#')) {
            let [line, after, times] = row.split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
            assert_eq!(next_five(line, utc(after)), times.split(' ').map(utc).collect::<Vec<_>>(), "{line}");
        }
    }

    #[test]
    fn reads_forms_that_fugit_refuses() {
        let same = [
            ("0 0 9 ? * MON", "0 9 * * 1"),
            ("0 9 * * 5L", "0 9 * * 5#-1"),
            ("0 9 1-7 * +TUE", "0 9 1-7 * 2&"),
            ("*/120 * * * *", "0 * * * *"),
            ("0 9 30 2 1", "0 9 * 2 1"),
            ("@DAILY", "0 0 * * *"),
            ("0 9 * * * +13:00", "0 20 * * *"),
        ];
        let after = second("2026-02-25T00:00Z");
        for (line, plain) in same {
            assert_eq!(next_five(line, after), next_five(plain, after), "{line}");
        }
        assert_eq!(next_five("0 9 15W * *", after)[0], second("2026-03-16T09:00Z"));
    }

    #[test]
    fn the_last_day_is_the_last_when_daylight_saving_shortens_it() {
        assert_eq!(runs("0 9 L * * Europe/Berlin", "2030-03-29T00:00Z", "2030-04-01T00:00Z"), ["2030-03-31T07:00:00Z"]);
    }

    /// croner reads the lines in Quartz's forms, and daylight saving must not depend on a line's form.
    #[test]
    fn places_daylight_saving_occurrences_where_croner_does() {
        let after = second("2026-01-01T00:00Z");
        for zone in ["Europe/Berlin", "America/Havana", "Australia/Lord_Howe"] {
            for fields in ["30 2 * * *", "0,15 0-3 * * 0", "*/20 0-3 * * 0", "5 */2 * * 6,0"] {
                let line = Line::parse(fields, Some(zone)).unwrap();
                let croner =
                    Line { fields: LineFields::extended(fields).unwrap(), ..Line::parse(fields, Some(zone)).unwrap() };
                let year = |line: &Line| line.between(after, after + 365 * 24 * 3600).collect::<Vec<_>>();
                assert_eq!(year(&line), year(&croner), "{fields} {zone}");
            }
        }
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
            "0 9 * * sun%0",
            "0 9~17 * * *",
            "@reboot",
            "0 0 -3/2 * *",
            "0 ,5 * * * *",
            "0 0 * * é-é#é",
        ];
        for line in lines {
            assert!(Line::parse(line, None).is_err(), "{line}");
        }
    }
}
