//! Reads the codes, such as `READONLY`, with which Redis begins its errors.

use redis::{ErrorKind, RedisError, ServerError};

/// With these, every connection fails alike, as opposed to one command being refused.
const OUTAGE_CODES: [&str; 8] =
    ["READONLY", "LOADING", "MASTERDOWN", "NOREPLICAS", "MISCONF", "BUSY", "NOAUTH", "WRONGPASS"];

pub(super) fn means_outage(error: &RedisError) -> bool {
    error.is_io_error() || error.kind() == ErrorKind::Parse || has_code(error, &OUTAGE_CODES)
}

/// Whether Redis refused a command with one of these codes: alone, in a pipeline or inside a script.
pub(crate) fn has_code(error: &RedisError, codes: &[&str]) -> bool {
    let refusals = error.clone().into_server_errors().unwrap_or_default();
    refusals.iter().any(|(_, refusal)| codes.contains(&code(refusal)))
}

/// Redis 7 gives a script's error the code of the command that failed. Redis 6.2 and Dragonfly say `ERR`, and quote
/// that command's error after the script's name and line.
fn code(refusal: &ServerError) -> &str {
    let script_error = refusal.details().and_then(|text| text.strip_prefix("Error running script (call to "));
    let Some((_, quoted)) = script_error.and_then(|text| text.split_once("): ")) else { return refusal.code() };
    let is_location = |word: &&str| word.ends_with(':');
    quoted.split(' ').find(|word| !is_location(word)).unwrap_or_default().trim_start_matches('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(line: &str) -> RedisError {
        redis::parse_redis_value(format!("-{line}\r\n").as_bytes()).unwrap().extract_error().unwrap_err()
    }

    #[test]
    fn an_outage_is_known_by_its_code_on_every_server() {
        for line in [
            "LOADING Redis is loading the dataset in memory",
            "WRONGPASS invalid username-password pair or user is disabled.",
            "READONLY You can't write against a read only replica. script: 1f, on @user_script:4.",
            "ERR Error running script (call to f_1f): @user_script:4: @user_script: 4: -READONLY You can't write",
            "ERR Error running script (call to 1f): @user_script:4: -READONLY You can't write",
        ] {
            assert!(means_outage(&refusal(line)), "{line}");
        }
    }

    #[test]
    fn a_code_in_a_name_is_no_outage() {
        for line in [
            "NOPERM User app has no permissions to access the 'queue:uploading' key",
            "NOPERM User app has no permissions to access the 'queue:BUSY' key",
            "BUSYKEY Target key name already exists.",
            "ERR Error running script (call to 1f): @user_script:4: script tried accessing undeclared key, key: LOADING",
        ] {
            assert!(!means_outage(&refusal(line)), "{line}");
        }
    }
}
