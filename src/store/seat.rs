//! Elects one process of the fleet for a duty. Two may overlap briefly, so the duty must bear that.

use std::time::{Duration, Instant};

use redis::{Connection, RedisResult};

use super::{Script, script};

static SIT: Script = script!("seat.lua");

pub(crate) struct Seat {
    key: &'static str,
    owner: String,
    term: Duration,
    renewed: Option<Instant>,
}

impl Seat {
    pub fn new(key: &'static str, owner: &str, term: Duration) -> Self {
        Self { key, owner: owner.to_owned(), term, renewed: None }
    }

    /// Takes or keeps the seat. Costs one command while another process has it.
    pub fn hold(&mut self, redis: &mut Connection) -> RedisResult<bool> {
        let wanted = match self.renewed {
            Some(renewed) if renewed.elapsed() < self.term / 3 => return Ok(true),
            Some(_) => true,
            None => redis::cmd("GET").arg(self.key).query::<Option<String>>(redis)?.is_none_or(|o| o == self.owner),
        };
        let asked = Instant::now();
        let held = wanted && self.sit(redis, self.term)?;
        self.renewed = held.then_some(asked);
        Ok(held)
    }

    /// Renews within the holder's own round trip. The one reply goes to [`Self::confirm`].
    pub fn renew_in(&self, pipe: &mut redis::Pipeline) {
        // If the seat has changed hands, this only lengthens the new holder's term once.
        pipe.get(self.key).pexpire(self.key, self.term.as_millis() as i64).ignore();
    }

    pub fn confirm(&mut self, holder: Option<&str>) -> bool {
        self.renewed = (holder == Some(&self.owner)).then(Instant::now);
        self.is_held()
    }

    pub fn is_held(&self) -> bool {
        self.renewed.is_some()
    }

    pub fn leave(&mut self, redis: &mut Connection) -> RedisResult<()> {
        self.renewed = None;
        self.sit(redis, Duration::ZERO).map(drop)
    }

    fn sit(&self, redis: &mut Connection, term: Duration) -> RedisResult<bool> {
        SIT.key(self.key).arg(&self.owner).arg(term.as_millis() as u64).invoke(redis)
    }
}
