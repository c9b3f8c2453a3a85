//! Reads `OTEL_*` variables by the specification's rules: an empty one is unset, names of choices ignore case, and a
//! value that cannot be used earns a warning and is ignored.

use std::sync::Arc;
use std::time::Duration;

use super::Signal;
use crate::core::runtime::diagnostics::{Diagnostics, Event};

/// The largest integer that the specification asks for. As milliseconds, it also stands for "no limit".
const LARGEST_NUMBER: u32 = i32::MAX as u32;

pub(crate) struct Variables {
    pub(super) signal: Signal,
    pairs: Vec<(String, String)>,
    diagnostics: Arc<Diagnostics>,
}

impl Variables {
    pub fn from_env(signal: Signal, diagnostics: &Arc<Diagnostics>) -> Self {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        let pairs = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        Self { signal, pairs, diagnostics: Arc::clone(diagnostics) }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.pairs.iter().find(|(key, _)| key == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// The name of an exporter option's variable for this signal if that is set, else of the one for every signal.
    pub fn otlp_name(&self, option: &str) -> String {
        let for_signal = format!("{}{option}", self.signal.option_prefix());
        if self.text(&for_signal).is_some() { for_signal } else { format!("OTEL_EXPORTER_OTLP_{option}") }
    }

    /// The first usable value of an exporter option: the one for this signal, then the one for every signal.
    pub fn otlp<T>(&self, option: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        read(&format!("{}{option}", self.signal.option_prefix()))
            .or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{option}")))
    }

    /// The warning quotes the value, so this is not for variables that contain secrets.
    pub fn parse<T>(&self, name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = self.text(name)?;
        let parsed = parse(value);
        if parsed.is_none() {
            self.warn(format!("{name} is {value:?}, and is ignored: it must be {expected}"));
        }
        parsed
    }

    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Option<&'static str> {
        let expected = format!("one of {}", choices.join(", "));
        self.parse(name, &expected, |value| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(value)))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.choice(name, &["true", "false"]) == Some("true")
    }

    pub fn number(&self, name: &str, least: u32) -> Option<u32> {
        self.parse(name, &format!("a whole number, {least} or more"), |value| {
            let number = value.parse::<u64>().ok()?.min(LARGEST_NUMBER.into()) as u32;
            (number >= least).then_some(number)
        })
    }

    pub fn duration(&self, name: &str) -> Option<Duration> {
        self.number(name, 0).map(|milliseconds| Duration::from_millis(milliseconds.into()))
    }

    /// Zero means no limit.
    pub fn timeout(&self, name: &str) -> Option<Duration> {
        let no_limit = Duration::from_millis(LARGEST_NUMBER.into());
        self.duration(name).map(|timeout| if timeout.is_zero() { no_limit } else { timeout })
    }

    /// The entries of `key=value,key=value`, still percent-encoded. An entry of another shape is `None`.
    pub fn entries(&self, name: &str) -> impl Iterator<Item = Option<(&str, &str)>> + use<'_> {
        let entries = self.text(name).unwrap_or_default().split(',').filter(|entry| !entry.trim().is_empty());
        entries.map(|entry| {
            let (key, value) = entry.split_once('=')?;
            Some((key.trim(), value.trim())).filter(|(key, _)| !key.is_empty())
        })
    }

    pub fn warn(&self, message: String) {
        self.diagnostics.report(Event::Warn(message));
    }
}

#[cfg(test)]
impl Variables {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        let pairs = pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { signal: Signal::Traces, pairs, diagnostics: Arc::default() }
    }

    pub fn warnings(&self) -> Vec<String> {
        let events =
            std::iter::from_fn(|| self.diagnostics.next_event(&crate::core::runtime::Waker::default(), Duration::ZERO));
        events.filter_map(|event| if let Event::Warn(message) = event { Some(message) } else { None }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_variable_is_unset_and_earns_no_warning() {
        let variables = Variables::of(&[("EMPTY", ""), ("BLANK", " \n")]);
        for name in ["EMPTY", "BLANK", "MISSING"] {
            assert_eq!(variables.number(name, 1), None);
            assert!(!variables.is_true(name));
        }
        assert!(variables.warnings().is_empty());
    }

    #[test]
    fn a_value_that_cannot_be_used_is_named_and_ignored() {
        for value in ["-1", "0", "1.5", "many"] {
            let variables = Variables::of(&[("SIZE", value)]);
            assert_eq!(variables.number("SIZE", 1), None);
            let warning = format!("SIZE is {value:?}, and is ignored: it must be a whole number, 1 or more");
            assert_eq!(variables.warnings(), [warning]);
        }
    }

    #[test]
    fn only_true_is_true_in_any_case() {
        let variables = Variables::of(&[("UPPER", "TRUE"), ("ONE", "1")]);
        assert!(variables.is_true("UPPER"));
        assert!(!variables.is_true("ONE"));
        assert_eq!(variables.warnings().len(), 1);
    }

    #[test]
    fn zero_is_no_delay_but_no_limit_on_a_timeout() {
        let variables = Variables::of(&[("ZERO", "0"), ("HUGE", "18446744073709551615")]);
        assert_eq!(variables.duration("ZERO"), Some(Duration::ZERO));
        assert_eq!(variables.timeout("ZERO"), Some(Duration::from_millis(2_147_483_647)));
        assert_eq!(variables.timeout("HUGE"), variables.timeout("ZERO"));
    }
}
