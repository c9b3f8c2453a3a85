//! `Native::Worker`

use magnus::value::ReprValue;
use magnus::{Error, Module, Object, RArray, RModule, RString, Ruby, Value, function, method};
use oxide::fetch::{Delivery, Fetcher, Next};
use oxide::waiter::Notice;

use crate::convert::{self, checked, from_json, text};
use crate::cron::Cron;
use crate::fork::Owned;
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

    fn has_client_tracking(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Worker::has_client_tracking)
    }

    fn is_cut_off(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.0.run(ruby, oxide::Worker::is_cut_off)
    }

    fn queue_names(ruby: &Ruby, this: &Self) -> Result<Vec<String>, Error> {
        this.0.run(ruby, |worker| worker.fetcher().queue_names().map(Into::into).collect())
    }

    fn take(ruby: &Ruby, this: &Self, capsule: usize) -> Result<Option<Taken>, Error> {
        this.0.with(ruby, |worker| {
            let fetcher = worker.fetcher();
            let Some(job) = next_job(ruby, fetcher, capsule)? else { return Ok(None) };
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

    fn avoid(ruby: &Ruby, this: &Self, capsule: usize, queue_keys: Vec<String>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.fetcher().avoid(capsule, &queue_keys))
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
        let batch = this.0.with(ruby, |worker| gvl::release(ruby, |waker| worker.handoff().next_batch(waker)))?;
        ruby.ary_try_from_iter(batch.iter().map(|entry| convert::payload(ruby, entry)))
    }

    fn finish_due(ruby: &Ruby, this: &Self, done: Vec<bool>) -> Result<(), Error> {
        this.0.run(ruby, |worker| worker.handoff().finish(done))
    }

    fn cron(ruby: &Ruby, this: &Self) -> Result<Option<Cron>, Error> {
        this.0.run(ruby, |worker| worker.cron().map(Cron::new))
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

fn next_job(ruby: &Ruby, fetcher: &Fetcher, capsule: usize) -> Result<Option<Delivery>, Error> {
    loop {
        match fetcher.take(capsule) {
            Next::Run(job) => return Ok(Some(job)),
            Next::Pass => _ = ruby.class_thread().funcall::<_, _, Value>("pass", ())?,
            Next::Wait => break,
        }
    }
    let job = gvl::release(ruby, |waker| fetcher.wait(capsule, waker))?;
    // An interrupt that came during the wait is raised here, where the job can still be given back.
    ruby.thread_check_ints().inspect_err(|_| job.iter().for_each(|job| fetcher.requeue(job.token)))?;
    Ok(job)
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Worker", ruby.class_object())?;
    class.define_singleton_method("start", function!(Worker::start, 3))?;
    class.define_method("inherited?", method!(Worker::is_inherited, 0))?;
    class.define_method("address", method!(Worker::address, 0))?;
    class.define_method("client_tracking?", method!(Worker::has_client_tracking, 0))?;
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
    class.define_method("cron", method!(Worker::cron, 0))?;
    class.define_method("cron_heartbeat", method!(Worker::cron_heartbeat, 1))?;
    class.define_method("count_restart", method!(Worker::count_restart, 1))?;
    class.define_method("quiet", method!(Worker::quiet, 0))?;
    class.define_method("stop", method!(Worker::stop, 1))
}
