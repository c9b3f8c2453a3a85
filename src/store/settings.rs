//! The app's Redis settings, and how to open a connection with them.
//!
//! Nothing here derives `Debug`, so that no password or key can be printed.

use std::path::PathBuf;
use std::time::Duration;

use redis::io::tcp::{TcpSettings, socket2::TcpKeepalive};
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo,
    RedisResult, TlsCertificates,
};
use serde::Deserialize;

use crate::Seconds;

const KEEPALIVE: Duration = Duration::from_secs(15);

/// Where Redis is and how to talk to it.
#[derive(Clone, Deserialize)]
pub struct RedisSettings {
    master: Server,
    /// With any sentinels, the master's host is its name.
    sentinels: Vec<Server>,
    connect_timeout: Seconds,
    read_timeout: Seconds,
    write_timeout: Seconds,
}

#[derive(Clone, Deserialize)]
struct Server {
    host: String,
    port: u16,
    path: Option<PathBuf>,
    db: i64,
    username: Option<String>,
    password: Option<String>,
    tls: Option<Tls>,
}

/// Certificates and keys are PEM text.
#[derive(Clone, Deserialize)]
struct Tls {
    verify_peer: bool,
    verify_hostname: bool,
    roots: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

pub(super) type Address = (String, u16);

impl RedisSettings {
    /// Asks the sentinels, if there are any, where the master is.
    pub(super) fn locate_master(&self, longest_timeout: Duration) -> RedisResult<Option<(usize, Address)>> {
        let mut failure = None;
        for (index, sentinel) in self.sentinels.iter().enumerate() {
            let answer = self.open(sentinel, None, longest_timeout).and_then(|mut connection| {
                redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(&self.master.host).query(&mut connection)
            });
            failure = Some(match answer {
                Ok(Some(address)) => return Ok(Some((index, address))),
                Ok(None) => format!("no master is named {}", self.master.host),
                Err(error) => error.to_string(),
            });
        }
        failure.map_or(Ok(None), |cause| Err((ErrorKind::Io, "No sentinel named the master", cause).into()))
    }

    /// Asks the sentinel that answered first next time, so that a dead one costs one timeout only.
    pub(super) fn prefer_sentinel(&mut self, index: usize) {
        if index < self.sentinels.len() {
            self.sentinels.rotate_left(index);
        }
    }

    pub(super) fn connect(&self, master: Option<Address>, longest_timeout: Duration) -> RedisResult<redis::Connection> {
        self.open(&self.master, master, longest_timeout)
    }

    pub(super) fn read_timeout(&self) -> Duration {
        self.read_timeout.0
    }

    /// A server can echo the arguments of a command that it refuses.
    pub(super) fn redact(&self, message: String) -> String {
        let passwords = self.sentinels.iter().chain([&self.master]).filter_map(|server| server.password.as_deref());
        passwords.fold(message, |text, password| text.replace(&format!("'{password}'"), "'REDACTED'"))
    }

    fn open(
        &self,
        server: &Server,
        address: Option<Address>,
        longest_timeout: Duration,
    ) -> RedisResult<redis::Connection> {
        let client = server.client(address)?;
        let connection = client.get_connection_with_timeout(self.connect_timeout.0.min(longest_timeout))?;
        connection.set_read_timeout(Some(self.read_timeout.0.min(longest_timeout)))?;
        connection.set_write_timeout(Some(self.write_timeout.0.min(longest_timeout)))?;
        Ok(connection)
    }
}

impl Server {
    fn client(&self, address: Option<Address>) -> RedisResult<Client> {
        let (host, port) = address.unwrap_or_else(|| (self.host.clone(), self.port));
        let mut login =
            RedisConnectionInfo::default().set_protocol(ProtocolVersion::RESP3).set_db(self.db).set_skip_set_lib_name();
        if let Some(password) = &self.password {
            login = login.set_username(self.username.as_deref().unwrap_or("default")).set_password(password);
        }
        let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(KEEPALIVE));
        let info = |addr: ConnectionAddr| {
            addr.into_connection_info().map(|info| info.set_redis_settings(login.clone()).set_tcp_settings(tcp.clone()))
        };
        match (&self.path, &self.tls) {
            (Some(path), _) => Client::open(info(ConnectionAddr::Unix(path.clone()))?),
            (None, None) => Client::open(info(ConnectionAddr::Tcp(host, port))?),
            (None, Some(tls)) => {
                crate::install_tls_provider();
                let addr = ConnectionAddr::TcpTls { host, port, insecure: !tls.verify_peer, tls_params: None };
                let client = Client::build_with_tls(info(addr)?, tls.certificates())?;
                let mut addr = client.get_connection_info().addr().clone();
                addr.set_danger_accept_invalid_hostnames(!tls.verify_hostname);
                Client::open(info(addr)?)
            }
        }
    }
}

impl Tls {
    fn certificates(&self) -> TlsCertificates {
        let client_tls = self.cert.clone().zip(self.key.clone());
        TlsCertificates {
            client_tls: client_tls
                .map(|(cert, key)| ClientTlsConfig { client_cert: cert.into(), client_key: key.into() }),
            root_cert: self.roots.clone().map(Into::into),
        }
    }
}
