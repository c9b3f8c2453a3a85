//! Tells the user when exports begin to fail and work again, and what the collector rejects.

use std::time::Duration;

use super::Signal;
use super::collector::{ExportResult, PartialSuccess};
use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::runtime::reminder::Reminder;

pub(crate) struct ExportLog {
    signal: Signal,
    rejections: Reminder,
    pub is_failing: bool,
}

impl ExportLog {
    pub fn new(signal: Signal, between_rejection_warnings: Duration) -> Self {
        Self { signal, rejections: Reminder::every(between_rejection_warnings), is_failing: false }
    }

    /// After an export of `sent` spans or data points.
    pub fn note(&mut self, delivery: &ExportResult, sent: usize, diagnostics: &Diagnostics) {
        let (kind, subject, items, consequence) = match self.signal {
            Signal::Traces => ("span", "Spans", "spans", "are dropped until their export works again"),
            Signal::Metrics => {
                ("metric", "Metrics", "data points", "cannot be exported, and are tried again at each interval")
            }
        };
        match (delivery, std::mem::replace(&mut self.is_failing, delivery.is_err())) {
            (Ok(_), true) => diagnostics.report(Event::Info(format!("{subject} are exported again"))),
            (Err(cause), false) => diagnostics.report(Event::Warn(format!("{subject} {consequence}: {cause}"))),
            _ => {}
        }
        let Ok(Some(PartialSuccess { rejected, message })) = delivery else { return };
        let rejected = sent.min(*rejected);
        diagnostics.dropped.add(kind, rejected as u64);
        if self.rejections.take_if_due() {
            let message = format!("The collector rejected {rejected} of {sent} {items}, and says {message:?}");
            diagnostics.report(Event::Warn(message));
        }
    }
}
