//! Reads a cron line's fields with the meaning that they have in Fugit, sidekiq-cron's parser.
//!
//! Throughout, `None` means that Fugit would not take the text either.

use super::pattern::{Pattern, Weekday, Weeks};

struct LineField {
    first: i8,
    last: i8,
    /// Hours may be written up to 24.
    highest_written: i8,
    names: &'static [&'static str],
    counts_from_end: bool,
}

const SIXTY: LineField = LineField { first: 0, last: 59, highest_written: 59, names: &[], counts_from_end: false };
const HOUR: LineField = LineField { last: 23, highest_written: 24, ..SIXTY };
const MONTH_DAY: LineField = LineField { first: 1, last: 31, highest_written: 31, names: &[], counts_from_end: true };
const MONTH: LineField =
    LineField { first: 1, last: 12, highest_written: 12, names: &MONTH_NAMES, counts_from_end: false };
const WEEKDAY: LineField = LineField { last: 6, highest_written: 7, names: &WEEKDAY_NAMES, ..SIXTY };

const MONTH_NAMES: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAY_NAMES: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const LONGEST_MONTHS: [i8; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/// One item of a list: `*`, `5`, `5-9`, each with or without a step, or a step alone.
struct Item {
    start: Option<i8>,
    end: Option<i8>,
    step: Option<usize>,
}

pub(super) fn parse(words: &[&str]) -> Option<Pattern> {
    let fields = match words {
        [name] => nickname(name)?.split(' ').map(Into::into).collect(),
        _ => join_lists(words)?,
    };
    let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
    let [second, minute, hour, month_day, month, weekday] = match fields[..] {
        [minute, hour, month_day, month, weekday] => ["0", minute, hour, month_day, month, weekday],
        _ => fields.try_into().ok()?,
    };
    let needs_both_days = month_day.ends_with('&') || weekday.ends_with('&');
    let [month_day, weekday] = [month_day, weekday].map(|text| text.strip_suffix('&').unwrap_or(text));

    let (seconds, minutes, hours) = (SIXTY.list(second)?, SIXTY.list(minute)?, HOUR.list(hour)?);
    let has_step = [second, minute, hour].iter().any(|text| text.contains('/'));
    let every_hour = hours.as_ref().is_none_or(|hours| *hours == HOUR.all());
    let month_days = MONTH_DAY.list(month_day)?;
    Some(Pattern {
        fixed_time: !has_step && seconds.is_some() && minutes.is_some() && !every_hour,
        seconds: seconds.unwrap_or_else(|| SIXTY.all()),
        minutes: minutes.unwrap_or_else(|| SIXTY.all()),
        hours: hours.unwrap_or_else(|| HOUR.all()),
        months: months(month, month_days.as_deref())?,
        month_days,
        weekdays: Some(weekdays(weekday)?).filter(|days| !days.is_empty()),
        needs_both_days,
    })
}

fn nickname(name: &str) -> Option<&'static str> {
    match name {
        "@yearly" | "@annually" => Some("0 0 1 1 *"),
        "@monthly" => Some("0 0 1 * *"),
        "@weekly" => Some("0 0 * * 0"),
        "@daily" | "@midnight" => Some("0 0 * * *"),
        "@noon" => Some("0 12 * * *"),
        "@hourly" => Some("0 * * * *"),
        _ => None,
    }
}

/// Spare commas are ignored, and so are spaces between them: `1, ,2` is one field.
fn join_lists(words: &[&str]) -> Option<Vec<String>> {
    let mut fields: Vec<String> = Vec::new();
    for word in words {
        match fields.last_mut() {
            Some(field) if word.starts_with(',') => {
                let only_commas = word.trim_end_matches('&').bytes().all(|byte| byte == b',');
                (field.ends_with(',') || only_commas).then(|| field.push_str(&word.to_ascii_lowercase()))?;
            }
            _ => fields.push(word.to_ascii_lowercase()),
        }
    }
    Some(fields)
}

fn items(text: &str) -> Option<Vec<&str>> {
    Some(text.split(',').filter(|item| !item.is_empty()).collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

/// A listed month that is too short for every listed date is left out, even for the line's weekdays.
fn months(text: &str, month_days: Option<&[i8]>) -> Option<Vec<i8>> {
    let Some(mut months) = MONTH.list(text)? else { return Some(MONTH.all()) };
    if let Some(earliest) = month_days.and_then(<[i8]>::first) {
        months.retain(|month| *earliest <= LONGEST_MONTHS[*month as usize - 1]);
    }
    Some(months).filter(|months| !months.is_empty())
}

/// Weekdays have rules of their own: `*` adds nothing to a list, and a step after a single day is ignored.
fn weekdays(text: &str) -> Option<Vec<Weekday>> {
    let mut days = Vec::new();
    for item in items(text)? {
        if let Some(at) = item.find(['#', '%']) {
            days.push(Weekday { number: WEEKDAY.value(&item[..at])? % 7, weeks: weeks(&item[at..])? });
        } else if item != "*" {
            let Item { start, end, step } = WEEKDAY.item(item)?;
            let (start, end) = (start.unwrap_or(WEEKDAY.first), end.or(start).unwrap_or(WEEKDAY.last));
            let end = if end < start { end + 7 } else { end };
            let numbers = (start..=end).step_by(step.unwrap_or(1).max(1));
            days.extend(numbers.map(|number| Weekday { number: number % 7, weeks: Weeks::All }));
        }
    }
    Some(days)
}

fn weeks(text: &str) -> Option<Weeks> {
    match text.split_at(1) {
        ("#", "l" | "last") => Some(Weeks::NthInMonth(-1)),
        ("#", nth) => {
            let (sign, nth) = nth.strip_prefix('-').map_or((1, nth), |nth| (-1, nth));
            number(nth, 1).filter(|nth| (1..=5).contains(nth)).map(|nth: i8| Weeks::NthInMonth(sign * nth))
        }
        (_, cycle) => {
            let (period, shift) = cycle.split_once('+').unwrap_or((cycle, "0"));
            Some(Weeks::Every { period: number(period, 9).filter(|period| *period > 0)?, shift: number(shift, 9)? })
        }
    }
}

fn number<T: std::str::FromStr>(text: &str, most_digits: usize) -> Option<T> {
    let plain = text.len() <= most_digits && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| plain)
}

impl LineField {
    fn all(&self) -> Vec<i8> {
        (self.first..=self.last).collect()
    }

    /// The inner `None` is an unrestricted field: one with an item that spans it all, such as `*`, `*/1` or `1-31`.
    fn list(&self, text: &str) -> Option<Option<Vec<i8>>> {
        let (mut values, mut unrestricted) = (Vec::new(), false);
        for item in items(text)? {
            let Item { start, end, step } = self.item(item)?;
            let single = start.filter(|_| step.is_none());
            let (start, step) = (start.unwrap_or(self.first), step.unwrap_or(1));
            // A range from a date to a negative day runs to the month's end, whichever negative day it is.
            let end = end.or(single).filter(|end| *end >= 0 || start < 0).unwrap_or(self.last);
            if step == 0 || (start < 0 && end > 0) {
                return None;
            }
            unrestricted |= (start, end, step) == (self.first, self.last, 1);
            values.extend(self.range(start, end).into_iter().step_by(step));
        }
        values.iter_mut().filter(|value| **value > self.last).for_each(|hour_24| *hour_24 = 0);
        values.sort_unstable();
        values.dedup();
        Some((!unrestricted).then_some(values))
    }

    /// A range that ends before it starts wraps around.
    fn range(&self, start: i8, end: i8) -> Vec<i8> {
        let (first, last) = if start < 0 { (-self.last, -1) } else { (self.first, self.last) };
        if start <= end { (start..=end).collect() } else { (start..=last.max(start)).chain(first..=end).collect() }
    }

    fn item(&self, text: &str) -> Option<Item> {
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, Some(number(step, 2)?)),
            None => (text, None),
        };
        if matches!(range, "" | "*") {
            return Some(Item { start: None, end: None, step });
        }
        // A hyphen in the first place is a minus sign.
        let (start, end) = match range.match_indices('-').find(|(at, _)| *at > 0) {
            Some((at, _)) => (&range[..at], Some(self.value(&range[at + 1..])?)),
            None => (range, None),
        };
        Some(Item { start: Some(self.value(start)?), end, step })
    }

    fn value(&self, text: &str) -> Option<i8> {
        let most_digits = if self.highest_written < 10 { 1 } else { 2 };
        let plain =
            |text| number(text, most_digits).filter(|value| (self.first..=self.highest_written).contains(value));
        match text.strip_prefix('-') {
            Some(days) if self.counts_from_end => plain(days).map(|days: i8| -days),
            _ if self.counts_from_end && matches!(text, "l" | "last") => Some(-1),
            _ => {
                (self.first..).zip(self.names).find(|(_, name)| **name == text).map(|(value, _)| value).or(plain(text))
            }
        }
    }
}
