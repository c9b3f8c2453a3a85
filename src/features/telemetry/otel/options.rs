//! The `OTEL_EXPORTER_OTLP_*` options.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::variables::Variables;
use crate::core::error::{Error, Result};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_BATCH_TIMEOUT: Duration = Duration::from_secs(30);
/// No one gives an export fewer milliseconds than this.
const SHORTEST_PLAUSIBLE_TIMEOUT: f64 = 100.0;

pub(crate) fn check_protocol(variables: &Variables) -> Result<()> {
    let known = |name: &str| Some((name.to_owned(), variables.choice(name, &["http/protobuf", "http/json", "grpc"])?));
    match variables.otlp("PROTOCOL", known) {
        None | Some((_, "http/protobuf")) => Ok(()),
        Some((name, other)) => Err(Error::Setting(format!("{name} is {other:?}; only http/protobuf is supported"))),
    }
}

/// The error does not quote the URL, which may contain a password.
pub(crate) fn endpoint(variables: &Variables) -> Result<Uri> {
    let name = variables.otlp_name("ENDPOINT");
    let given = variables.text(&name).unwrap_or(DEFAULT_ENDPOINT);
    let url = if name.starts_with(variables.signal.option_prefix()) {
        given.to_owned()
    } else {
        format!("{}{}", given.strip_suffix('/').unwrap_or(given), variables.signal.path())
    };
    let endpoint = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    endpoint.ok_or_else(|| Error::Setting(format!("{name} must be a URL that begins with http:// or https://")))
}

pub(crate) fn timeout(variables: &Variables) -> Duration {
    let of_exporter = variables.otlp("TIMEOUT", |name| in_seconds(variables, name).or_else(|| variables.timeout(name)));
    let of_batch = variables.timeout(variables.signal.export_timeout_variable());
    of_exporter.unwrap_or(DEFAULT_TIMEOUT).min(of_batch.unwrap_or(DEFAULT_BATCH_TIMEOUT))
}

/// Ruby's exporter reads the timeout in seconds, against the specification, so a Ruby app may well have it at 10.
fn in_seconds(variables: &Variables, name: &str) -> Option<Duration> {
    let seconds: f64 = variables.text(name)?.parse().ok()?;
    (seconds > 0.0 && seconds < SHORTEST_PLAUSIBLE_TIMEOUT).then(|| {
        variables.warn(format!(
            "{name} is {seconds}, and is taken as seconds, as Ruby's exporter takes it. \
             By OpenTelemetry's specification it is in milliseconds: write {:.0}",
            seconds * 1000.0
        ));
        Duration::from_secs_f64(seconds)
    })
}

/// The values are secrets, and are never quoted.
pub(crate) fn headers(variables: &Variables) -> HeaderMap {
    let name = variables.otlp_name("HEADERS");
    let mut headers = HeaderMap::new();
    for (position, entry) in (1..).zip(variables.entries(&name)) {
        match entry.and_then(|(key, value)| header(key, value)) {
            Some((key, value)) => _ = headers.insert(key, value),
            None => variables.warn(format!("Entry {position} of {name} is ignored: it must be a header, as key=value")),
        }
    }
    headers
}

fn header(key: &str, encoded_value: &str) -> Option<(HeaderName, HeaderValue)> {
    let value = HeaderValue::try_from(Vec::from_iter(percent_decode_str(encoded_value))).ok();
    HeaderName::try_from(key).ok().zip(value.filter(|value| !value.is_empty()))
}

pub(crate) fn wants_gzip(variables: &Variables) -> bool {
    variables.otlp("COMPRESSION", |name| variables.choice(name, &["gzip", "none"])) == Some("gzip")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_endpoint_for_every_signal_gains_a_path() {
        for (generic, traces, expected) in [
            ("", "", "http://localhost:4318/v1/traces"),
            ("HTTPS://collector/base/", " ", "https://collector/base/v1/traces"),
            ("http://other", "http://collector:4318", "http://collector:4318/"),
        ] {
            let pairs = [("OTEL_EXPORTER_OTLP_ENDPOINT", generic), ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", traces)];
            assert_eq!(endpoint(&Variables::of(&pairs)).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_wrong_endpoint_is_named_and_not_quoted() {
        for url in ["collector:4318", "grpc://user:secret@collector", "http://user:secret@two words"] {
            let error = endpoint(&Variables::of(&[("OTEL_EXPORTER_OTLP_ENDPOINT", url)])).unwrap_err().to_string();
            assert_eq!(error, "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL that begins with http:// or https://");
        }
    }

    #[test]
    fn a_timeout_is_in_milliseconds_unless_it_can_only_have_meant_seconds() {
        for (traces, generic, milliseconds, warnings) in [
            ("", "", 10_000, 0),
            ("100", "7000", 100, 0),
            ("", "0", 30_000, 0),
            ("", "15", 15_000, 1),
            ("2.5", "", 2500, 1),
            ("-1", "7000", 7000, 1),
            ("", "10s", 10_000, 1),
        ] {
            let pairs = [("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", traces), ("OTEL_EXPORTER_OTLP_TIMEOUT", generic)];
            let variables = Variables::of(&pairs);
            assert_eq!(timeout(&variables), Duration::from_millis(milliseconds), "{pairs:?}");
            assert_eq!(variables.warnings().len(), warnings, "{pairs:?}");
        }
    }

    #[test]
    fn a_wrong_header_is_named_by_its_position() {
        let variables = Variables::of(&[("OTEL_EXPORTER_OTLP_HEADERS", "x-key=YQ==,Bearer secret,x-other=a%0Ab")]);
        assert_eq!(headers(&variables), HeaderMap::from_iter(header("x-key", "YQ%3D%3D")));
        let warning =
            |at| format!("Entry {at} of OTEL_EXPORTER_OTLP_HEADERS is ignored: it must be a header, as key=value");
        assert_eq!(variables.warnings(), [warning(2), warning(3)]);
    }
}
