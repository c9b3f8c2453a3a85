//! Elects one process of the fleet for a duty. Two may overlap briefly, so the duty must bear that.

use std::time::{Duration, Instant};

use redis::RedisResult;

use super::{Socket, args, scripts};

pub(crate) struct Election {
    key: &'static str,
    owner: String,
    term: Duration,
    renewed: Option<Instant>,
    term_checked: Instant,
}

impl Election {
    pub fn new(key: &'static str, owner: &str, term: Duration) -> Self {
        Self { key, owner: owner.to_owned(), term, renewed: None, term_checked: Instant::now() }
    }

    /// Wins or keeps the role. Costs one command while another process has it.
    pub fn acquire(&mut self, redis: &mut Socket) -> RedisResult<bool> {
        let wanted = match self.renewed {
            Some(renewed) if renewed.elapsed() < self.term / 3 => return Ok(true),
            Some(_) => true,
            None => redis::cmd("GET").arg(self.key).query::<Option<String>>(redis)?.is_none_or(|o| o == self.owner),
        };
        if !wanted && self.term_checked.elapsed() >= self.term * 2 {
            self.bound_term(redis)?;
        }
        let asked = Instant::now();
        let has_seat = wanted && self.set_term(redis, self.term)?;
        self.renewed = has_seat.then_some(asked);
        Ok(has_seat)
    }

    /// Renews within the owner's own round trip. The one reply goes to [`Self::confirm`].
    pub fn renew_in(&self, pipe: &mut redis::Pipeline) {
        // If the role has changed hands, this only lengthens the new owner's term once.
        pipe.get(self.key).pexpire(self.key, self.term.as_millis() as i64).ignore();
    }

    pub fn confirm(&mut self, owner: Option<&str>) -> bool {
        self.renewed = (owner == Some(&self.owner)).then(Instant::now);
        self.is_held()
    }

    pub fn is_held(&self) -> bool {
        self.renewed.is_some()
    }

    pub fn leave(&mut self, redis: &mut Socket) -> RedisResult<()> {
        if self.renewed.take().is_some() {
            self.set_term(redis, Duration::ZERO)?;
        }
        Ok(())
    }

    /// Frees the role if `owner`, which is known to be dead, has it.
    pub fn vacate(redis: &mut Socket, key: &'static str, owner: &str) -> RedisResult<()> {
        Self::new(key, owner, Duration::ZERO).set_term(redis, Duration::ZERO).map(drop)
    }

    /// A term that began while Redis's clock ran ahead would outlast its owner by as much as the clock was wrong.
    fn bound_term(&mut self, redis: &mut Socket) -> RedisResult<()> {
        self.term_checked = Instant::now();
        let term = self.term.as_millis() as i64;
        if redis::cmd("PTTL").arg(self.key).query::<i64>(redis)? > term {
            redis::cmd("PEXPIRE").arg(self.key).arg(term).exec(redis)?;
        }
        Ok(())
    }

    fn set_term(&self, redis: &mut Socket, term: Duration) -> RedisResult<bool> {
        scripts::store::ELECTION.invoke(redis, &args! { role: self.key, owner: &self.owner, term })
    }
}
