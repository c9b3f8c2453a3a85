//! The bytes under a socket: TCP, TLS or a unix socket.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use redis::io::tcp::socket2::{SockRef, TcpKeepalive};

use super::resolver::Resolver;
use super::settings::RedisServer;
use super::tls::TlsStream;

const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) enum Stream {
    Tcp(TcpStream),
    Tls(Box<TlsStream>),
    Unix(UnixStream),
}

impl Stream {
    /// The timeout applies to each step of connecting, and to reads and writes until it is changed.
    pub fn connect(server: &RedisServer, timeout: Duration, resolver: &Resolver) -> io::Result<Self> {
        let plain = match &server.path {
            Some(path) => Self::Unix(UnixStream::connect(path)?),
            None => Self::Tcp(connect_tcp(server, timeout, resolver)?),
        };
        plain.options().set_read_timeout(Some(timeout))?;
        plain.options().set_write_timeout(Some(timeout))?;
        match (plain, &server.tls) {
            (Self::Tcp(tcp), Some(tls)) => Ok(Self::Tls(Box::new(tls.connect(&server.host, tcp)?))),
            (plain, _) => Ok(plain),
        }
    }

    pub fn options(&self) -> SockRef<'_> {
        match self {
            Self::Tcp(tcp) => tcp.into(),
            Self::Tls(tls) => tls.get_ref().into(),
            Self::Unix(unix) => unix.into(),
        }
    }
}

/// Tries each of the host's addresses in turn.
fn connect_tcp(server: &RedisServer, timeout: Duration, resolver: &Resolver) -> io::Result<TcpStream> {
    let mut failure = io::Error::other(format!("{} has no address", server.host));
    for mut address in resolver.addresses(&server.host, timeout)? {
        address.set_port(server.port);
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(tcp) => {
                tcp.set_nodelay(true)?;
                SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                return Ok(tcp);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Read for Stream {
    /// Any signal that the process handles ends a read which has a timeout, and the reply would be lost. Each new read
    /// starts that timeout again, so steady signals, such as a profiler's, must not keep it going for ever.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        loop {
            let outcome = match self {
                Self::Tcp(tcp) => tcp.read(buffer),
                Self::Tls(tls) => tls.read(buffer),
                Self::Unix(unix) => unix.read(buffer),
            };
            if !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
                return outcome;
            }
            if self.options().read_timeout()?.is_some_and(|timeout| began.elapsed() >= timeout) {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }
}

/// Reads only what has arrived, and then fails with `WouldBlock`.
pub(super) struct Arrived<'a> {
    pub stream: &'a mut Stream,
    /// The kernel has bytes, so one read will not block.
    pub is_readable: bool,
}

impl Read for Arrived<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (&mut *self.stream, std::mem::take(&mut self.is_readable)) {
            (Stream::Tls(tls), is_readable) => {
                if is_readable {
                    tls.conn.read_tls(&mut tls.sock)?;
                    tls.conn.process_new_packets().map_err(io::Error::other)?;
                }
                tls.conn.reader().read(buffer)
            }
            (plain, true) => plain.read(buffer),
            (_, false) => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(tcp) => tcp.write(bytes),
            Self::Tls(tls) => tls.write(bytes),
            Self::Unix(unix) => unix.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Tls(tls) => tls.flush(),
            Self::Tcp(_) | Self::Unix(_) => Ok(()),
        }
    }
}
