//! Values as people read them. Ruby's `Readable` passes durations here, so that all of the gem writes them alike.

const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)];

/// "0.4 s", "42 s", "5 min 3 s", "3 d 1 h": the two largest units.
pub fn duration(seconds: f64) -> String {
    let tenths = (seconds * 10.0).round() as u64;
    if tenths < 100 {
        return format!("{} s", tenths as f64 / 10.0);
    }
    let mut left = seconds.round() as u64;
    let parts = UNITS.map(|(unit, size)| {
        let count = left / size;
        left %= size;
        (count, unit)
    });
    let largest = parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    largest.map(|(count, unit)| format!("{count} {unit}")).collect::<Vec<_>>().join(" ")
}

/// "1 job", "2 jobs"
pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_its_two_largest_units() {
        let seconds = [-1.0, f64::NAN, 0.44, 2.0, 9.96, 59.6, 303.0, 3601.0, 263_775.1];
        assert_eq!(
            seconds.map(duration),
            ["0 s", "0 s", "0.4 s", "2 s", "10 s", "1 min", "5 min 3 s", "1 h", "3 d 1 h"]
        );
    }
}
