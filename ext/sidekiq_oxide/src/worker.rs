//! `Native::Worker`

use magnus::value::ReprValue;
use magnus::{Error, Module, Object, RArray, RModule, RString, Ruby, Value, function, method};
use oxide::fetch::{Delivery, Fetcher, Next};
use oxide::schedule::cron::{self, Run};
use oxide::waiter::Notice;

use crate::convert::{self, checked, from_json, text};
use crate::fork::{Owned, guarded};
use crate::gvl;
use crate::process::Process;

/// A token, a queue's index, a payload and, for a pill, its strikes.
type Taken = (u64, usize, RString, Option<u32>);

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Worker")]
struct Worker(Owned<oxide::Worker>);

impl Worker {
    fn start(ruby: &Ruby, process: &Process, settings: String, now: f64) -> Result<Self, Error> {
        let settings = from_json(ruby, &settings)?;
        let start = |process: &_| checked(ruby, gvl::release(ruby, |_| oxide::Worker::start(process, settings, now))?);
        process.0.derive(ruby, start).map(Self)
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn address(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.0.run(ruby, |worker| worker.address.clone())
    }

    fn is_tracking(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Worker::is_tracking)
    }

    fn is_cut_off(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Worker::is_cut_off)
    }

    fn queue_names(ruby: &Ruby, this: &Self) -> Result<Vec<String>, Error> {
        this.0.run(ruby, |worker| worker.fetcher().queue_names().map(Into::into).collect())
    }

    fn take(ruby: &Ruby, this: &Self, lane: usize) -> Result<Option<Taken>, Error> {
        this.0.with(ruby, |worker| {
            let fetcher = worker.fetcher();
            let Some(job) = next_job(ruby, fetcher, lane)? else { return Ok(None) };
            let payload = convert::payload(ruby, &job.payload).inspect_err(|_| fetcher.requeue(job.token))?;
            Ok(Some((job.token, job.queue, payload, fetcher.is_pill(&job).then_some(job.strikes))))
        })
    }

    fn acknowledge(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().acknowledge(token))
    }

    fn requeue(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().requeue(token))
    }

    fn postpone(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().postpone(token))
    }

    fn hold(ruby: &Ruby, this: &Self, token: u64) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().hold(token))
    }

    fn avoid(ruby: &Ruby, this: &Self, lane: usize, queue_keys: Vec<String>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().avoid(lane, &queue_keys))
    }

    fn notify(ruby: &Ruby, this: &Self, key: RString, entry: RString) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().notify(Notice { key: text(key), entry: text(entry) }))
    }

    fn record_pill(ruby: &Ruby, this: &Self, pill: String) -> Result<(), Error> {
        let pill = from_json(ruby, &pill)?;
        this.0.run(ruby, |worker| worker.record_pill(pill))
    }

    fn update_redis(ruby: &Ruby, this: &Self, settings: String) -> Result<(), Error> {
        let settings = from_json(ruby, &settings)?;
        this.0.run(ruby, |worker| worker.update_redis(settings))
    }

    fn next_due(ruby: &Ruby, this: &Self) -> Result<RArray, Error> {
        let batch = this.0.with(ruby, |worker| gvl::release(ruby, |bell| worker.courier().next_batch(bell)))?;
        ruby.ary_try_from_iter(batch.iter().map(|entry| convert::payload(ruby, entry)))
    }

    fn finish_due(ruby: &Ruby, this: &Self, done: Vec<bool>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.courier().finish(done))
    }

    fn cron_tick(ruby: &Ruby, this: &Self, now: f64) -> Result<Vec<(usize, i64)>, Error> {
        let runs = this.with_cron(ruby, |cron, _| cron.tick(now))?;
        Ok(runs.iter().map(|run| (run.entry, run.occurrence)).collect())
    }

    fn cron_record(
        ruby: &Ruby,
        this: &Self,
        entry: usize,
        occurrence: i64,
        pushed: bool,
        now: f64,
    ) -> Result<(), Error> {
        this.with_cron(ruby, |cron, _| cron.record(Run { entry, occurrence }, pushed, now))
    }

    fn cron_sleep(ruby: &Ruby, this: &Self, now: f64) -> Result<(), Error> {
        this.with_cron(ruby, |cron, bell| cron.sleep(now, bell))
    }

    fn with_cron<R: Default + Send>(
        &self,
        ruby: &Ruby,
        call: impl FnOnce(&cron::Cron, &oxide::Bell) -> R + Send,
    ) -> Result<R, Error> {
        self.0.with(ruby, |worker| {
            gvl::release(ruby, |bell| worker.cron().map(|cron| call(cron, bell)).unwrap_or_default())
        })
    }

    fn cron_heartbeat(ruby: &Ruby, this: &Self, running: bool) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.cron_heartbeat(running))
    }

    fn count_restart(ruby: &Ruby, this: &Self, cron: bool) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.count_restart(cron))
    }

    fn quiet(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.0.run(ruby, oxide::Worker::quiet)
    }

    fn stop(ruby: &Ruby, this: &Self, process: &Process) -> Result<(), Error> {
        this.0.with(ruby, |worker| process.0.with(ruby, |process| gvl::release(ruby, |_| worker.stop(process))))
    }
}

fn next_job(ruby: &Ruby, fetcher: &Fetcher, lane: usize) -> Result<Option<Delivery>, Error> {
    loop {
        match fetcher.take(lane) {
            Next::Run(job) => return Ok(Some(job)),
            Next::Pass => _ = ruby.class_thread().funcall::<_, _, Value>("pass", ())?,
            Next::Wait => break,
        }
    }
    let job = gvl::release(ruby, |bell| fetcher.wait(lane, bell))?;
    // An interrupt that came during the wait is raised here, where the job can still be given back.
    ruby.thread_check_ints().inspect_err(|_| job.iter().for_each(|job| fetcher.requeue(job.token)))?;
    Ok(job)
}

fn check_cron_line(ruby: &Ruby, line: String, zone: Option<String>) -> Result<(), Error> {
    guarded(ruby, || checked(ruby, cron::check_line(&line, zone.as_deref())))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("check_cron_line", function!(check_cron_line, 2))?;
    let class = native.define_class("Worker", ruby.class_object())?;
    class.define_singleton_method("start", function!(Worker::start, 3))?;
    class.define_method("inherited?", method!(Worker::is_inherited, 0))?;
    class.define_method("address", method!(Worker::address, 0))?;
    class.define_method("tracking?", method!(Worker::is_tracking, 0))?;
    class.define_method("cut_off?", method!(Worker::is_cut_off, 0))?;
    class.define_method("queue_names", method!(Worker::queue_names, 0))?;
    class.define_method("take", method!(Worker::take, 1))?;
    class.define_method("acknowledge", method!(Worker::acknowledge, 1))?;
    class.define_method("requeue", method!(Worker::requeue, 1))?;
    class.define_method("postpone", method!(Worker::postpone, 1))?;
    class.define_method("hold", method!(Worker::hold, 1))?;
    class.define_method("avoid", method!(Worker::avoid, 2))?;
    class.define_method("notify", method!(Worker::notify, 2))?;
    class.define_method("record_pill", method!(Worker::record_pill, 1))?;
    class.define_method("update_redis", method!(Worker::update_redis, 1))?;
    class.define_method("next_due", method!(Worker::next_due, 0))?;
    class.define_method("finish_due", method!(Worker::finish_due, 1))?;
    class.define_method("cron_tick", method!(Worker::cron_tick, 1))?;
    class.define_method("cron_record", method!(Worker::cron_record, 4))?;
    class.define_method("cron_sleep", method!(Worker::cron_sleep, 1))?;
    class.define_method("cron_heartbeat", method!(Worker::cron_heartbeat, 1))?;
    class.define_method("count_restart", method!(Worker::count_restart, 1))?;
    class.define_method("quiet", method!(Worker::quiet, 0))?;
    class.define_method("stop", method!(Worker::stop, 1))
}
