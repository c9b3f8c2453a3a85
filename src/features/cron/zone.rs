//! Time zones, and which one a line without a zone gets.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

pub(super) struct Zone {
    pub rules: TimeZone,
    /// What another host can find it by. It is part of an entry's stored timing, so a change retimes the entry.
    pub name: Option<String>,
}

impl Zone {
    /// A name such as `Europe/Berlin`, or an offset such as `+02:00`.
    pub fn on_line(name: &str) -> Option<Self> {
        let rules = match name {
            "Z" => TimeZone::fixed(Offset::UTC),
            offset if offset.starts_with(['+', '-']) && offset.len() > 3 => {
                DateTimeParser::new().parse_time_zone(offset).ok()?
            }
            // The host's files are the fresher. Slim images have none, or none for old names such as `US/Eastern`.
            name => TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()?,
        };
        Some(Self::from(rules))
    }

    /// What a line may name, or a POSIX rule such as `JST-9`.
    pub fn named(name: &str) -> Option<Self> {
        let zone = Self::on_line(name).or_else(|| TimeZone::posix(name).ok().map(Self::from))?;
        Some(Self { name: zone.name.or_else(|| Some(name.to_owned())), ..zone })
    }

    pub fn utc() -> Self {
        Self::from(TimeZone::UTC)
    }

    /// The zone file that `TZ` points to, or else the host's, or else UTC.
    pub fn system() -> Self {
        Self::from(TimeZone::try_system().unwrap_or_else(|_| host_zone()))
    }
}

impl From<TimeZone> for Zone {
    fn from(rules: TimeZone) -> Self {
        Self { name: rules.iana_name().map(Into::into), rules }
    }
}

fn host_zone() -> TimeZone {
    TimeZone::try_system_with_tz_env(None).unwrap_or(TimeZone::UTC)
}

/// The name of the zone for lines without one, and a warning where that choice may surprise.
///
/// As in sidekiq-cron, it is `TZ` if that names a zone, then Rails' zone, then the system's.
pub fn default_zone(tz: Option<&str>, rails_zone: Option<&str>) -> (Option<String>, Option<String>) {
    let without_tz = rails_zone.map(Into::into).or_else(|| Zone::from(host_zone()).name);
    let Some(tz) = tz.filter(|tz| !tz.is_empty() || rails_zone.is_none()) else { return (without_tz, None) };
    if let Some(zone) = Zone::named(tz) {
        let is_rule = Zone::on_line(tz).is_none();
        let warning = rails_zone.filter(|_| is_rule).map(|rails_zone| {
            format!("Cron lines without a time zone follow the rule in TZ, {tz:?}; sidekiq-cron may use {rails_zone}")
        });
        return (zone.name, warning);
    }

    // The C library also takes a path, such as `:/etc/localtime`, and reads an empty TZ as UTC.
    let by_libc = TimeZone::try_system_with_tz_env(Some(tz.as_bytes())).ok().map(|rules| Zone::from(rules).name);
    let name = if rails_zone.is_some() { without_tz.clone() } else { by_libc.clone().unwrap_or(without_tz.clone()) };
    let harmless = by_libc.is_some_and(|by_libc| plain_name(&by_libc) == plain_name(&without_tz));
    let used = name.as_deref().unwrap_or("the system's zone");
    let warning = format!("TZ is {tz:?}, which is not a time zone's name, so cron lines without one follow {used}");
    (name, Some(warning).filter(|_| !harmless))
}

/// Rails and most hosts call UTC `Etc/UTC`.
fn plain_name(name: &Option<String>) -> Option<&str> {
    name.as_deref().map(|name| name.trim_start_matches("Etc/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_are_built_in_for_hosts_without_zone_files() {
        assert!(TimeZoneDatabase::bundled().get("Europe/Berlin").is_ok());
        assert!(Zone::on_line("US/Eastern").is_some());
    }
}
