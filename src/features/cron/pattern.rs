//! The wall-clock times that a cron line names, and when they fall in a time zone.

use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// February 29 on a given weekday can be 40 years away.
const YEARS_SEARCHED: i16 = 41;
/// The Monday from which Fugit counts the weeks of `mon%2`.
const FIRST_WEEK: Date = date(2018, 12, 31);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// Each list is sorted.
pub(super) struct Pattern {
    pub seconds: Vec<i8>,
    pub minutes: Vec<i8>,
    pub hours: Vec<i8>,
    pub months: Vec<i8>,
    /// Negative days count from the month's end. `None` is unrestricted, which differs from a list of every day:
    /// when both day fields are restricted, either may match.
    pub month_days: Option<Vec<i8>>,
    pub weekdays: Option<Vec<Weekday>>,
    /// Written `&`: both day fields must match.
    pub needs_both_days: bool,
    /// It names times of day, as opposed to an interval, and so runs once on both daylight-saving days.
    pub fixed_time: bool,
}

pub(super) struct Weekday {
    /// Sunday is 0.
    pub number: i8,
    pub weeks: Weeks,
}

#[derive(Clone, Copy)]
pub(super) enum Weeks {
    All,
    /// `#2`, or from the month's end `#-1`.
    NthInMonth(i8),
    /// `%3+1`
    Every {
        period: i64,
        shift: i64,
    },
}

impl Pattern {
    /// Wall-clock time is linear between two changes of a zone's offset, so each such stretch is searched in turn.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let last_year = zone.to_datetime(after).year() + YEARS_SEARCHED;
        let (mut stretch, mut earliest) = (after, after.checked_add(SECOND).ok()?);
        loop {
            let offset = zone.to_offset(stretch);
            let wall = self.first_from(offset.to_datetime(earliest), last_year, zone)?;
            let found = offset.to_timestamp(wall).ok()?;
            if let Some(change) = zone.following(stretch).next().filter(|change| change.timestamp() <= found) {
                let skipped = wall < change.offset().to_datetime(change.timestamp());
                if skipped && self.fixed_time {
                    return Some(change.timestamp());
                }
                (stretch, earliest) = (change.timestamp(), change.timestamp());
                continue;
            }
            let passes = zone.to_ambiguous_timestamp(wall).offset();
            let second_pass = matches!(passes, AmbiguousOffset::Fold { after, .. } if after == offset);
            if !(second_pass && self.fixed_time) {
                return Some(found);
            }
            earliest = found.checked_add(SECOND).ok()?;
        }
    }

    fn first_from(&self, from: DateTime, last_year: i16, zone: &TimeZone) -> Option<DateTime> {
        let days = std::iter::successors(Some(from.date()), |day| day.tomorrow().ok());
        days.take_while(|day| day.year() <= last_year).filter(|day| self.runs_on(*day, zone)).find_map(|day| {
            let earliest = if day == from.date() { from.time() } else { Time::midnight() };
            Some(day.to_datetime(self.first_time_from(earliest)?))
        })
    }

    fn first_time_from(&self, from: Time) -> Option<Time> {
        let hours = self.hours.iter().filter(|hour| **hour >= from.hour());
        let minutes = hours.flat_map(|hour| self.minutes.iter().map(move |minute| (*hour, *minute)));
        let minutes = minutes.filter(|minute| *minute >= (from.hour(), from.minute()));
        let times = minutes.flat_map(|(hour, minute)| {
            self.seconds.iter().filter_map(move |second| Time::new(hour, minute, *second, 0).ok())
        });
        times.into_iter().find(|time| *time >= from)
    }

    fn runs_on(&self, day: Date, zone: &TimeZone) -> bool {
        if !self.months.contains(&day.month()) {
            return false;
        }
        let from_end = day.day() - day.days_in_month() - 1;
        let by_date = self.month_days.as_ref().map(|days| days.contains(&day.day()) || days.contains(&from_end));
        let by_weekday = self.weekdays.as_ref().map(|days| days.iter().any(|weekday| weekday.includes(day, zone)));
        match (by_date, by_weekday) {
            (Some(by_date), Some(by_weekday)) if !self.needs_both_days => by_date || by_weekday,
            _ => by_date.unwrap_or(true) && by_weekday.unwrap_or(true),
        }
    }
}

impl Weekday {
    fn includes(&self, day: Date, zone: &TimeZone) -> bool {
        if day.weekday().to_sunday_zero_offset() != self.number {
            return false;
        }
        match self.weeks {
            Weeks::All => true,
            Weeks::NthInMonth(nth) if nth > 0 => (day.day() - 1) / 7 + 1 == nth,
            Weeks::NthInMonth(nth) => (day.days_in_month() - day.day()) / 7 + 1 == -nth,
            Weeks::Every { period, shift } => {
                week_number(day, zone).is_some_and(|week| week.rem_euclid(period) == shift % period)
            }
        }
    }
}

/// Fugit counts elapsed time from noon to noon, not dates. So while a zone's offset is above that of the first week,
/// a Monday belongs to the week before. Counting dates would move such an entry to the other weeks.
fn week_number(day: Date, zone: &TimeZone) -> Option<i64> {
    let noon = |day: Date| zone.to_timestamp(day.at(12, 0, 0, 0)).ok().map(Timestamp::as_second);
    Some((noon(day)? - noon(FIRST_WEEK)?).div_euclid(7 * 24 * 3600))
}
