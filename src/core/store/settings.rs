//! The app's Redis settings.
//!
//! Nothing here derives `Debug`, so that no password or key can be printed.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::tls::Tls;
use crate::core::runtime::clock::Seconds;

/// Where Redis is and how to talk to it.
#[derive(Clone, Deserialize)]
pub struct RedisSettings {
    pub(super) master: RedisServer,
    /// With any sentinels, the master's host is its name.
    pub(super) sentinels: Vec<RedisServer>,
    connect_timeout: Seconds,
    read_timeout: Seconds,
    write_timeout: Seconds,
}

/// One Redis or sentinel, and how to log in to it.
#[derive(Clone, Deserialize)]
pub(super) struct RedisServer {
    pub host: String,
    pub port: u16,
    /// A unix socket, which wins over the host and port.
    pub path: Option<PathBuf>,
    pub db: i64,
    pub username: Option<String>,
    pub password: Option<String>,
    /// The connection's name in `CLIENT LIST`.
    pub id: Option<String>,
    pub tls: Option<Tls>,
}

pub(super) type RedisAddress = (String, u16);

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub write: Duration,
}

impl RedisSettings {
    pub(crate) fn has_sentinels(&self) -> bool {
        !self.sentinels.is_empty()
    }

    /// The app's timeouts, none of them longer than `longest`.
    pub(super) fn timeouts(&self, longest: Duration) -> Timeouts {
        Timeouts {
            connect: self.connect_timeout.0.min(longest),
            read: self.read_timeout.0.min(longest),
            write: self.write_timeout.0.min(longest),
        }
    }

    /// A server can echo the arguments of a command that it refuses.
    pub(super) fn redact(&self, message: String) -> String {
        let passwords = self.sentinels.iter().chain([&self.master]).filter_map(|server| server.password.as_deref());
        passwords.fold(message, |text, password| {
            // Redis 6.2 quotes with backticks, and later versions with apostrophes.
            text.replace(&format!("'{password}'"), "'REDACTED'").replace(&format!("`{password}`"), "`REDACTED`")
        })
    }
}

impl RedisServer {
    /// The same login at another address.
    pub fn at(&self, (host, port): RedisAddress) -> Self {
        Self { host, port, path: None, ..self.clone() }
    }
}

impl fmt::Display for RedisServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(formatter),
            None => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}
