//! One class delivers every mail, so a mail goes by its mailer's action: in metrics, costs, searches and failures.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::core::payload::Payload;

#[derive(Deserialize)]
struct ActiveJob<'a> {
    #[serde(borrow)]
    arguments: Vec<&'a RawValue>,
}

/// `UserMailer#welcome`, if these first arguments of an Active Job are a mail's. The job's class does not tell, since
/// an app can deliver through one of its own.
pub fn name(mailer: &str, action: &str, delivery: &str) -> Option<String> {
    matches!(delivery, "deliver_now" | "deliver_now!").then(|| format!("{mailer}#{action}"))
}

/// Of a stored job. Nothing is decrypted, so an encrypted mail has a name only if that was left in clear.
pub(crate) fn name_of(job: &Payload) -> Option<String> {
    let args = String::from_utf8_lossy(job.span("wrapped").and_then(|_| job.raw("args"))?);
    let (ActiveJob { arguments },) = serde_json::from_str(&args).ok()?;
    let text = |index: usize| serde_json::from_str::<String>(arguments.get(index)?.get()).ok();
    name(&text(0)?, &text(1)?, &text(2)?)
}
