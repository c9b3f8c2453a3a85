use super::simulation::{Kind, Worker};
use super::*;

const fn kind(cpu: u32, wait: u32, hops: u32) -> Kind {
    Kind { cpu, wait, hops, call: 0, pins_connection: false, transaction: 0, megabytes: 0 }
}

const WEBHOOK: Kind = kind(2, 104, 2);
const MAIL: Kind = Kind { call: 52, ..kind(32, 0, 32) };
const EXPORT: Kind = kind(150, 20, 10);
const SLEEPER: Kind = kind(1, 10_000, 1);
const MIXED: &[(Kind, usize)] = &[(MAIL, 60), (WEBHOOK, 35), (EXPORT, 5)];
const SEEDS: std::ops::Range<u64> = 0..8;

fn sizes(worker: &Worker) -> (usize, usize) {
    let sizes = worker.decisions.iter().map(|decision| decision.size);
    (sizes.clone().min().unwrap(), sizes.max().unwrap())
}

fn last(worker: &Worker) -> (usize, Bound) {
    worker.decisions.last().map(|decision| (decision.size, decision.bound)).unwrap()
}

/// The share of the GVL that the ended jobs took, which unlike their number does not depend on the draw.
fn work_done(worker: &Worker, seconds: u32) -> f64 {
    f64::from(worker.ended.iter().map(|(kind, _)| kind.cpu).sum::<u32>()) / f64::from(seconds * 1000)
}

#[test]
fn within_five_seconds_of_each_change_it_keeps_the_gvl_busy_with_few_threads_to_spare() {
    let (webhooks, exports) = (&[(WEBHOOK, 1)][..], &[(EXPORT, 1)][..]);
    for seed in SEEDS {
        let mut worker = Worker::following(5, 200, seed);
        for (mix, most) in [(webhooks, 90), (MIXED, 9), (exports, 4), (MIXED, 9), (webhooks, 90), (exports, 4)] {
            let done = work_done(worker.run(5, mix).run(20, mix), 20);
            assert!(done > 0.9 && last(&worker).0 <= most, "seed {seed}: {done} with {:?}", sizes(&worker));
        }
        assert_eq!(last(&worker), (2, Bound::Cpu));
    }
}

#[test]
fn a_steady_mix_keeps_its_size_and_a_mail_takes_about_as_long_as_with_five_threads() {
    let mail_time = |worker: &Worker| {
        let mut times = Vec::from_iter(worker.ended.iter().filter(|(kind, _)| *kind == MAIL).map(|(_, time)| *time));
        times.sort_unstable();
        times[times.len() / 2]
    };
    for seed in SEEDS {
        let mut worker = Worker::following(5, 200, seed);
        worker.run(20, MIXED).run(100, MIXED);
        let changes = worker.decisions.windows(2).filter(|pair| pair[0].size != pair[1].size).count();
        assert!(changes <= 10 && sizes(&worker).1 <= 9, "seed {seed}: {changes} changes in {:?}", sizes(&worker));
        let times = [mail_time(&worker), mail_time(Worker::fixed(5, seed).run(20, MIXED).run(100, MIXED))];
        assert!(times[0] * 10 <= times[1] * 11, "seed {seed}: {times:?}");
        let (least, most) = sizes(worker.run(10, &[(WEBHOOK, 1)]).run(30, &[(WEBHOOK, 1)]));
        assert!(most - least <= 8, "seed {seed}: {least} to {most}");
    }
}

#[test]
fn waiting_for_a_core_is_not_waiting_on_the_network() {
    for seed in SEEDS {
        let mut worker = Worker::following(5, 200, seed);
        worker.rivals = 3;
        let queries = [(kind(40, 0, 40), 1)];
        assert_eq!(sizes(worker.run(5, &queries).run(10, &queries)), (2, 2));
        worker.run(5, &[(WEBHOOK, 1)]).run(10, &[(WEBHOOK, 1)]);
        assert!(work_done(&worker, 10) > 0.85 / 4.0 && sizes(&worker).1 <= 25, "seed {seed}: {:?}", sizes(&worker));
    }
}

#[test]
fn a_thousand_jobs_that_wait_ten_seconds_end_within_thirty_even_in_a_small_container() {
    for megabytes in [512, 1 << 16] {
        let mut worker = Worker::following(10, 1000, 0);
        (worker.megabytes, worker.queue) = (megabytes, [SLEEPER; 1000].into());
        assert_eq!(worker.run(29, &[]).ended.len(), 1000);
        assert_eq!(last(worker.run(6, &[])), (10, Bound::Work));
    }
}

#[test]
fn jobs_that_pin_a_connection_get_the_pool_and_no_more() {
    for (seed, wait) in SEEDS.zip([100, 10_000].into_iter().cycle()) {
        let (mut worker, mix) =
            (Worker::following(5, 200, seed), [(Kind { pins_connection: true, ..kind(1, wait, 1) }, 1)]);
        worker.pool = 20;
        worker.run(5, &mix).run(30, &mix);
        assert!(sizes(&worker).0 >= 20 && worker.most_awaiting_pool <= 2, "seed {seed}: {:?}", sizes(&worker));
        assert_eq!(last(&worker).1, Bound::Pool);
    }
}

#[test]
fn jobs_that_ask_for_a_connection_after_a_slow_call_keep_the_pool_busy() {
    for (seed, (wait, transaction)) in SEEDS.zip([(3000, 250), (1000, 100), (300, 50), (5000, 200)]) {
        let (mut worker, mix) = (Worker::following(5, 200, seed), [(Kind { transaction, ..kind(2, wait, 1) }, 1)]);
        worker.pool = 5;
        let busy = worker.run(15, &mix).run(60, &mix).ended.len() as f64 * f64::from(transaction) / (5.0 * 60_000.0);
        assert!(busy > 0.8 && sizes(&worker).0 > 20, "seed {seed}: {busy} with {:?}", sizes(&worker));
        let pinning = [(Kind { pins_connection: true, ..kind(1, 50, 1) }, 1)];
        assert!(last(worker.run(75, &pinning)).0 <= 7, "seed {seed}: {:?}", last(&worker));
    }
}

#[test]
fn jobs_that_take_their_memory_late_stay_within_the_container() {
    for (seed, megabytes) in SEEDS.zip([20, 100, 300].into_iter().cycle()) {
        let mut worker = Worker::following(5, 500, seed);
        worker.megabytes = 4096;
        worker.run(90, &[(Kind { megabytes, ..kind(4, 4000, 4) }, 1)]);
        assert!((2048..4096).contains(&worker.most_megabytes), "{megabytes} each: {}", worker.most_megabytes);
        assert_eq!(last(&worker).1, Bound::Memory);
    }
}

#[test]
fn a_short_job_gets_past_long_ones_but_a_backlog_of_those_gets_no_more_threads_than_on_stock() {
    let (long, mut worker) = (kind(600_000, 0, 1), Worker::following(5, 200, 0));
    assert_eq!(last(worker.run(10, &[(EXPORT, 1)])).0, 2);
    worker.queue = [long, long, long, WEBHOOK].into();
    assert!(worker.run(8, &[]).ended.iter().any(|(kind, _)| *kind == WEBHOOK));
    assert_eq!(sizes(worker.run(120, &[(long, 1)])).1, 5);
}

#[test]
fn a_burst_of_jobs_that_compute_is_not_let_in_at_the_size_of_those_that_waited() {
    let mut worker = Worker::following(5, 500, 0);
    worker.queue = [kind(1, 2000, 1); 1000].into();
    while !worker.run(1, &[]).queue.is_empty() {}
    assert!(last(worker.run(3, &[])).0 > 100);
    worker.most_running = 0;
    assert!(worker.run(10, &[(EXPORT, 1)]).most_running <= 20, "{}", worker.most_running);
}

/// The size after a while, where each size leads to this reading.
fn settled(reading: impl Fn(usize) -> Reading) -> (usize, Bound) {
    let mut controller = Controller::new(5, 100);
    let next =
        |last: Decision, _| controller.decide(&Reading { seconds: 0.1, running: last.size, ..reading(last.size) });
    let last = (0..300).fold(Controller::new(5, 100).at_rest(), next);
    (last.size, last.bound)
}

#[test]
fn jobs_that_compute_outside_the_gvl_get_about_a_thread_for_each_core() {
    let on = |cores: f64| {
        settled(|size| {
            let with_job = size as f64;
            let load = Load { with_job, wanting_core: with_job, on_core: with_job.min(cores), ..Load::default() };
            Reading { load, ..Reading::default() }
        })
    };
    assert_eq!([0.5, 2.0, 8.0].map(|cores| on(cores).0), [2, 3, 9]);
}

#[test]
fn jobs_that_only_wait_are_bound_by_the_setting_their_child_processes_or_the_system() {
    let waiting = |size| Reading { load: Load { with_job: size as f64, ..Load::default() }, ..Reading::default() };
    assert_eq!(settled(waiting), (100, Bound::MaxConcurrency));
    assert_eq!(settled(|size| Reading { awaiting_child: size, ..waiting(size) }), (5, Bound::Subprocesses));
    assert_eq!(settled(|size| Reading { most_threads: Some(40), ..waiting(size) }), (40, Bound::System));
}

#[test]
fn a_trickle_of_jobs_that_compute_is_bound_by_the_work() {
    let mut worker = Worker::following(5, 200, 0);
    for _ in 0..10 {
        worker.queue.push_back(kind(50, 0, 1));
        worker.run(1, &[]);
    }
    assert_eq!(last(&worker), (2, Bound::Work));
}
