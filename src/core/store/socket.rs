//! One open connection to one server, for the redis crate's commands, pipelines and scripts.
//!
//! The crate's own connection cannot be given a TLS set-up, and its choices refuse what Sidekiq accepts: it sends no
//! server name under `VERIFY_NONE`, reads the system's certificates when none is needed, and rejects `0.0.0.0`.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use redis::{ConnectionLike, InfoDict, Parser, RedisError, RedisResult, Value};

use super::resolver::Resolver;
use super::settings::{RedisServer, Timeouts};
use super::stream::{Arrived, Stream};
use crate::core::runtime::Waker;

/// After an error in a command, its reply may still arrive, so the socket must be dropped.
pub(crate) struct Socket {
    stream: Stream,
    parser: Parser,
    db: i64,
    last_reply: Instant,
    /// Redis sends these unasked, and only to a connection that has turned on client tracking.
    pushes: Vec<Value>,
    is_dragonfly: bool,
}

impl Socket {
    /// Connects and logs in, with the commands that redis-client uses, so that an ACL that suits one suits both.
    pub(super) fn open(server: &RedisServer, timeouts: Timeouts, resolver: &Resolver) -> RedisResult<Self> {
        let stream = Stream::connect(server, timeouts.connect, resolver)?;
        let mut socket = Self {
            stream,
            parser: Parser::new(),
            db: server.db,
            last_reply: Instant::now(),
            pushes: Vec::new(),
            is_dragonfly: false,
        };

        let mut login = redis::pipe();
        login.cmd("HELLO").arg(3);
        if let Some(password) = &server.password {
            login.arg("AUTH").arg(server.username.as_deref().unwrap_or("default")).arg(password);
        }
        if server.db != 0 {
            login.cmd("SELECT").arg(server.db);
        }
        if let Some(id) = &server.id {
            login.cmd("CLIENT").arg("SETNAME").arg(id);
        }
        // The first refusal is the cause of the others.
        for reply in login.ignore_errors().query::<Vec<Value>>(&mut socket)? {
            let reply = reply.extract_error()?;
            let mut greeting = reply.as_map_iter().into_iter().flatten();
            socket.is_dragonfly |= greeting.any(|(key, _)| *key == Value::BulkString(b"dragonfly_version".into()));
        }

        socket.stream.options().set_read_timeout(Some(timeouts.read))?;
        socket.stream.options().set_write_timeout(Some(timeouts.write))?;
        Ok(socket)
    }

    pub fn is_dragonfly(&self) -> bool {
        self.is_dragonfly
    }

    /// Seconds since the epoch, on Redis's clock.
    pub fn time(&mut self) -> RedisResult<f64> {
        let (seconds, micros): (f64, f64) = redis::cmd("TIME").query(self)?;
        Ok(seconds + micros / 1e6)
    }

    /// A section of `INFO`. It is empty where an ACL or a proxy refuses that.
    pub fn info(&mut self, section: &str) -> RedisResult<InfoDict> {
        match redis::cmd("INFO").arg(section).query(self) {
            Err(error) if error.code().is_some() => Ok(InfoDict::new("")),
            info => info,
        }
    }

    /// Sleeps until the deadline, a wake-up or a push. It returns at once if a push has not been taken yet.
    pub fn await_push(&mut self, waker: &Waker, deadline: Instant) -> RedisResult<()> {
        // The last read may have brought more than its reply, and the kernel knows nothing of that.
        self.parse_pushes(false)?;
        if self.pushes.is_empty() && waker.wait_for_socket(self.stream.options().as_fd(), deadline)? {
            self.parse_pushes(true)?;
        }
        Ok(())
    }

    pub fn pushes(&self) -> &[Value] {
        &self.pushes
    }

    pub fn take_pushes(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.pushes)
    }

    /// The parser keeps half a message for the next call.
    fn parse_pushes(&mut self, is_readable: bool) -> RedisResult<()> {
        let mut arrived = Arrived { stream: &mut self.stream, is_readable };
        loop {
            match self.parser.parse_value(&mut arrived) {
                Ok(message) => self.pushes.push(message.extract_error()?),
                Err(error) if error.is_timeout() => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    /// How long ago Redis last answered a command.
    pub(super) fn idle_for(&self) -> Duration {
        self.last_reply.elapsed()
    }

    fn send(&mut self, commands: &[u8]) -> RedisResult<()> {
        self.stream.write_all(commands).and_then(|()| self.stream.flush()).map_err(|error| name_timeout(error.into()))
    }

    /// RESP3 can put pushes between replies.
    fn next_reply(&mut self) -> RedisResult<Value> {
        loop {
            match self.parser.parse_value(&mut self.stream).map_err(name_timeout)? {
                push @ Value::Push { .. } => self.pushes.push(push),
                reply => {
                    self.last_reply = Instant::now();
                    return Ok(reply);
                }
            }
        }
    }
}

/// The system's words for a socket's timeout are "Resource temporarily unavailable".
fn name_timeout(error: RedisError) -> RedisError {
    if error.is_timeout() { io::Error::new(io::ErrorKind::TimedOut, "no answer in time").into() } else { error }
}

impl ConnectionLike for Socket {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        self.send(command)?;
        self.next_reply()
    }

    /// In a transaction, the first `offset` replies say only whether each command was queued.
    fn req_packed_commands(&mut self, commands: &[u8], offset: usize, count: usize) -> RedisResult<Vec<Value>> {
        self.send(commands)?;
        let mut replies = (0..offset + count).map(|_| self.next_reply()).collect::<RedisResult<Vec<_>>>()?;
        for queued in replies.drain(..offset) {
            queued.extract_error()?;
        }
        Ok(replies)
    }

    fn get_db(&self) -> i64 {
        self.db
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_push_is_heard_whether_it_comes_in_parts_or_behind_a_reply() {
        const PUSH: &[u8] = b">2\r\n$10\r\ninvalidate\r\n*1\r\n$7\r\nqueue:a\r\n";
        let (mut server, client) = UnixStream::pair().unwrap();
        let (stream, parser, waker) = (Stream::Unix(client), Parser::new(), Waker::default());
        let mut socket =
            Socket { stream, parser, db: 0, last_reply: Instant::now(), pushes: Vec::new(), is_dragonfly: false };
        let later = Instant::now() + Duration::from_secs(60);

        for cut in 1..PUSH.len() {
            let heard = [&PUSH[..cut], &PUSH[cut..]].map(|part| {
                server.write_all(part).unwrap();
                socket.await_push(&waker, later).unwrap();
                socket.take_pushes().len()
            });
            assert_eq!(heard, [0, 1], "cut at {cut}");
        }

        server.write_all(&[b":7\r\n", PUSH].concat()).unwrap();
        assert_eq!(redis::cmd("PING").query::<u8>(&mut socket).unwrap(), 7);
        socket.await_push(&waker, later).unwrap();
        assert_eq!(socket.take_pushes().len(), 1);
    }
}
