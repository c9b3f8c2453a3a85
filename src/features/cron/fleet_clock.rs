//! The time that cron goes by: the host's, unless the rest of the fleet shows it to be wrong.

use redis::RedisResult;

use crate::core::runtime::diagnostics::{Diagnostics, Event};
use crate::core::store::{Socket, args, scripts};

/// Clocks that are within this many seconds of each other agree.
const TOLERANCE: f64 = 30.0;
/// Two clocks that each agree with a third can be this far apart. `entries.lua` has the same bound.
pub(super) const FURTHEST_AHEAD: f64 = 2.0 * TOLERANCE;

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Confirmed,
    /// It differs from Redis's, and nothing says which is right.
    Unconfirmed,
    Overruled,
}

#[derive(Default)]
pub(super) struct FleetClock {
    standing: Standing,
    correction: f64,
    /// The latest time that Redis's clock bore out.
    last_confirmed: Option<f64>,
    before_last_doubt: Option<f64>,
}

impl FleetClock {
    /// Compares the host's time with the fleet's, and returns the time to go by.
    pub fn check(
        &mut self,
        redis: &mut Socket,
        host_time: f64,
        owner: &str,
        diagnostics: &Diagnostics,
    ) -> RedisResult<f64> {
        let arguments = args! { now: (host_time * 1000.0) as i64, owner, tolerance: (TOLERANCE * 1000.0) as i64 };
        let (skew, correction): (i64, i64) = scripts::cron::FLEET_CLOCK.invoke(redis, &arguments)?;
        let skew = skew as f64 / 1000.0;
        self.correction = correction as f64 / 1000.0;
        let standing = match correction {
            0 if skew.abs() <= TOLERANCE => Standing::Confirmed,
            0 => Standing::Unconfirmed,
            _ => Standing::Overruled,
        };
        if std::mem::replace(&mut self.standing, standing) != standing {
            diagnostics.report(news(standing, skew));
        }
        let now = self.corrected(host_time);
        if (skew + self.correction).abs() <= TOLERANCE {
            self.last_confirmed = Some(now);
        } else {
            self.before_last_doubt = self.last_confirmed;
        }
        Ok(now)
    }

    pub fn corrected(&self, host_time: f64) -> f64 {
        host_time + self.correction
    }

    pub fn on_host(&self, time: f64) -> f64 {
        time - self.correction
    }

    /// The last confirmed time before cron last went by a clock that Redis's did not bear out.
    pub fn before_last_doubt(&self) -> Option<f64> {
        self.before_last_doubt
    }
}

fn news(standing: Standing, skew: f64) -> Event {
    let side = if skew > 0.0 { "ahead of" } else { "behind" };
    let difference = format!("This host's clock is {:.0} s {side} Redis's", skew.abs());
    match standing {
        Standing::Confirmed => Event::Info("This host's clock agrees with Redis's again".into()),
        Standing::Unconfirmed => Event::Warn(format!("{difference}. One of them is wrong; cron goes by the host's")),
        Standing::Overruled => Event::Warn(format!("{difference}, so cron goes by the fleet's time instead")),
    }
}
