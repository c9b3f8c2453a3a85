//! A worker in steps of a millisecond: one GVL with Ruby's turns, a pool, memory, and other processes on its core.

use std::collections::{BTreeMap, VecDeque};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::features::sizing::budget::MEGABYTE;

const TURN: u32 = 100;
const READING: u32 = 100;

/// It computes and waits in turn, `hops` times. Times are the means of the totals, in milliseconds.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub cpu: u32,
    pub wait: u32,
    pub hops: u32,
    /// Added to its last wait.
    pub call: u32,
    pub pins_connection: bool,
    /// After its last wait, it has a connection for this long.
    pub transaction: u32,
    /// Taken at the end of its first wait.
    pub megabytes: u32,
}

struct Job {
    kind: Kind,
    id: u32,
    began: u32,
    hops: u32,
    cpu: u32,
}

pub struct Worker {
    pub pool: usize,
    pub megabytes: u32,
    /// How many other processes want its core all the time.
    pub rivals: u32,
    /// Jobs that come before those of the mix.
    pub queue: VecDeque<Kind>,
    /// Each job's kind and time.
    pub ended: Vec<(Kind, u32)>,
    pub decisions: Vec<Decision>,
    pub most_megabytes: u32,
    pub most_running: usize,
    pub most_awaiting_pool: usize,
    controller: Option<Controller>,
    allowed: usize,
    longest_line: usize,
    random: StdRng,
    now: u32,
    /// When each running job began, by its id.
    running: BTreeMap<u32, u32>,
    started: (u32, u32),
    wanting_gvl: VecDeque<Job>,
    turn: u32,
    /// By the time at which each is back, and its id. Each has the time from which it only waits for the core.
    away: BTreeMap<(u32, u32), (Job, u32)>,
    awaiting_pool: VecDeque<Job>,
    used: (usize, u32),
    reading: Reading,
}

impl Worker {
    pub fn fixed(threads: usize, seed: u64) -> Self {
        Self {
            pool: usize::MAX,
            megabytes: 1 << 16,
            rivals: 0,
            queue: VecDeque::new(),
            ended: Vec::new(),
            decisions: Vec::new(),
            most_megabytes: 0,
            most_running: 0,
            most_awaiting_pool: 0,
            controller: None,
            allowed: threads,
            longest_line: usize::MAX,
            random: StdRng::seed_from_u64(seed),
            now: 0,
            running: BTreeMap::new(),
            started: (0, 0),
            wanting_gvl: VecDeque::new(),
            turn: 0,
            away: BTreeMap::new(),
            awaiting_pool: VecDeque::new(),
            used: (0, 0),
            reading: Reading::default(),
        }
    }

    pub fn following(concurrency: usize, most: usize, seed: u64) -> Self {
        Self { controller: Some(Controller::new(concurrency, most)), ..Self::fixed(concurrency, seed) }
    }

    /// Runs an endless backlog, in which each kind has its weight. Keeps only this run's records.
    pub fn run(&mut self, seconds: u32, mix: &[(Kind, usize)]) -> &mut Self {
        (self.ended, self.decisions) = (Vec::new(), Vec::new());
        let kinds = Vec::from_iter(mix.iter().flat_map(|(kind, weight)| std::iter::repeat_n(*kind, *weight)));
        for _ in 0..seconds * 1000 {
            self.now += 1;
            while self.may_start() && !(self.queue.is_empty() && kinds.is_empty()) {
                let kind = self.queue.pop_front().unwrap_or_else(|| kinds[self.random.random_range(0..kinds.len())]);
                self.start(kind);
            }
            self.step();
            if self.now.is_multiple_of(READING) {
                self.read();
            }
        }
        self
    }

    /// As the fetcher decides it.
    fn may_start(&self) -> bool {
        let is_crowded = self.wanting_gvl.len().saturating_sub(1) > self.longest_line || !self.now.is_multiple_of(10);
        let is_put_off = self.controller.is_some() && self.running.len() > 1 && self.now < self.started.1 + 200;
        self.running.len() < self.allowed && !(is_put_off && is_crowded)
    }

    fn vary(&mut self, mean: u32) -> u32 {
        self.random.random_range(mean - mean / 10..=mean + mean / 10)
    }

    fn start(&mut self, kind: Kind) {
        self.started = (self.started.0 + 1, self.now);
        let job = Job { kind, id: self.started.0, began: self.now, hops: kind.hops, cpu: 0 };
        self.running.insert(job.id, self.now);
        self.most_running = self.most_running.max(self.running.len());
        if kind.pins_connection { self.awaiting_pool.push_back(job) } else { self.want_gvl(job) }
    }

    fn want_gvl(&mut self, mut job: Job) {
        job.cpu = self.vary(job.kind.cpu / job.kind.hops).max(1) * (self.rivals + 1);
        self.wanting_gvl.push_back(job);
    }

    fn step(&mut self) {
        while self.used.0 < self.pool
            && let Some(job) = self.awaiting_pool.pop_front()
        {
            self.used.0 += 1;
            if job.hops > 0 {
                self.want_gvl(job);
            } else {
                let commit = self.now + self.vary(job.kind.transaction);
                self.away.insert((commit, job.id), (job, commit));
            }
        }
        self.most_awaiting_pool = self.most_awaiting_pool.max(self.awaiting_pool.len());
        while let Some(back) = self.away.first_entry().filter(|first| first.key().0 <= self.now) {
            let (mut job, woken) = back.remove();
            self.reading.load.wanting_core += f64::from(self.now - woken);
            self.used.1 += if job.hops == job.kind.hops { job.kind.megabytes } else { 0 };
            self.most_megabytes = self.most_megabytes.max(self.used.1);
            let is_last = job.hops == u32::from(job.kind.transaction == 0);
            job.hops = job.hops.saturating_sub(1);
            match job.hops {
                _ if is_last => self.end(&job),
                0 => self.awaiting_pool.push_back(job),
                _ => self.want_gvl(job),
            }
        }
        self.reading.load.with_job += self.running.len() as f64;
        self.reading.load.wanting_gvl += self.wanting_gvl.len() as f64;
        self.reading.load.awaiting_pool += self.awaiting_pool.len() as f64;
        self.compute();
    }

    fn compute(&mut self) {
        let Some(mut job) = self.wanting_gvl.pop_front() else { return };
        let load = &mut self.reading.load;
        (load.owning_gvl, load.wanting_core) = (load.owning_gvl + 1.0, load.wanting_core + 1.0);
        load.on_core += 1.0 / f64::from(self.rivals + 1);
        (job.cpu, self.turn) = (job.cpu - 1, self.turn + 1);
        if job.cpu > 0 && self.turn < TURN {
            return self.wanting_gvl.push_front(job);
        }
        (self.turn, self.reading.gvl_turns) = (0, self.reading.gvl_turns + 1);
        if job.cpu > 0 {
            return self.wanting_gvl.push_back(job);
        }
        let woken =
            self.now + 1 + self.vary(job.kind.wait / job.kind.hops) + if job.hops == 1 { job.kind.call } else { 0 };
        self.away.insert((woken + self.rivals * 4, job.id), (job, woken));
    }

    fn end(&mut self, job: &Job) {
        self.running.remove(&job.id);
        let has_connection = job.kind.pins_connection || job.kind.transaction > 0;
        self.used = (self.used.0 - usize::from(has_connection), self.used.1 - job.kind.megabytes);
        self.reading.jobs_ended += 1;
        self.ended.push((job.kind, self.now - job.began));
    }

    fn read(&mut self) {
        let mut reading = std::mem::take(&mut self.reading);
        let Load { with_job, wanting_gvl, owning_gvl, wanting_core, on_core, awaiting_pool } = &mut reading.load;
        for total in [with_job, wanting_gvl, owning_gvl, wanting_core, on_core, awaiting_pool] {
            *total /= f64::from(READING);
        }
        let (seconds, grown) = (|since: u32| f64::from(self.now - since) / 1000.0, f64::from(self.used.1) * MEGABYTE);
        let reading = Reading {
            seconds: f64::from(READING) / 1000.0,
            seconds_since_start: seconds(self.started.1),
            running: self.running.len(),
            long: self.running.values().filter(|began| seconds(**began) >= LONG_JOB).count(),
            awaiting_pool: self.awaiting_pool.len(),
            pool_is_full: self.used.0 >= self.pool,
            memory: Some(Memory { room: f64::from(self.megabytes) * 0.8 * MEGABYTE - grown, grown }),
            ..reading
        };
        let Some(decision) = self.controller.as_mut().map(|controller| controller.decide(&reading)) else { return };
        (self.allowed, self.longest_line) = (decision.most_running, decision.longest_line());
        self.decisions.push(decision);
    }
}
