//! One open connection to one server, for the redis crate's commands, pipelines and scripts.
//!
//! The crate's own connection cannot be given a TLS set-up, and its choices refuse what Sidekiq accepts: it sends no
//! server name under `VERIFY_NONE`, reads the system's certificates when none is needed, and rejects `0.0.0.0`.

use std::io::Write;
use std::time::{Duration, Instant};

use redis::{ConnectionLike, Parser, RedisResult, Value};

use super::settings::{Server, Timeouts};
use super::stream::Stream;

/// After an error in a command, its reply may still arrive, so the socket must be dropped.
pub(crate) struct Socket {
    stream: Stream,
    parser: Parser,
    db: i64,
    last_reply: Instant,
}

impl Socket {
    /// Connects and logs in, with the commands that redis-client uses, so that an ACL that suits one suits both.
    pub(super) fn open(server: &Server, timeouts: Timeouts) -> RedisResult<Self> {
        let stream = Stream::connect(server, timeouts.connect)?;
        let mut socket = Self { stream, parser: Parser::new(), db: server.db, last_reply: Instant::now() };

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
            reply.extract_error()?;
        }

        socket.set_read_timeout(Some(timeouts.read))?;
        socket.stream.options().set_write_timeout(Some(timeouts.write))?;
        Ok(socket)
    }

    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        Ok(self.stream.options().set_read_timeout(timeout)?)
    }

    /// Reads the next message, which may be a push. A read that timed out can be repeated.
    pub fn recv_response(&mut self) -> RedisResult<Value> {
        self.parser.parse_value(&mut self.stream)
    }

    /// How long ago Redis last answered a command.
    pub(super) fn idle_for(&self) -> Duration {
        self.last_reply.elapsed()
    }

    fn send(&mut self, commands: &[u8]) -> RedisResult<()> {
        self.stream.write_all(commands)?;
        Ok(self.stream.flush()?)
    }

    /// RESP3 can put pushes between replies.
    fn next_reply(&mut self) -> RedisResult<Value> {
        loop {
            let message = self.recv_response()?;
            if !matches!(message, Value::Push { .. }) {
                self.last_reply = Instant::now();
                return Ok(message);
            }
        }
    }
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
