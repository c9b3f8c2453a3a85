//! Redis key names. docs/redis.md describes what each holds.

macro_rules! own {
    ($name:literal) => {
        concat!("oxide:v1:", $name)
    };
}

/// Deleted by every script, and never written. `prelude.lua` says why.
pub const NEVER_SET: &str = own!("never-set");
pub const LEASES: &str = own!("leases");
pub const PROCESSES: &str = own!("processes");
pub const PULSE: &str = own!("pulse");
pub const REQUESTS: &str = own!("requests");
pub const STRIKES: &str = own!("strikes");
pub const INCIDENTS: &str = own!("incidents");
pub const INCIDENT_TOTALS: &str = own!("incidents:totals");
pub const RECOVERED: &str = own!("incidents:recovered");
pub const CLAIMS: &str = own!("claims");
pub const WITHDRAWN: &str = own!("claims:withdrawn");
pub const BACKLOG: &str = own!("backlog");
pub const SAMPLER_ELECTION: &str = own!("seat:sampler");
pub const SCHEDULER_ELECTION: &str = own!("seat:scheduler");
pub const LEADER_ELECTION: &str = own!("seat:leader");
pub const CRON_ENTRIES: &str = own!("cron:entries");
pub const CRON_FILES: &str = own!("cron:files");
pub const CRON_PENDING: &str = own!("cron:pending");
pub const CRON_CLAIMS: &str = own!("cron:claims");
pub const CRON_DISABLED: &str = own!("cron:disabled");
pub const CRON_POLLED: &str = own!("cron:polled");
pub const CRON_ADDED: &str = own!("cron:added");
pub const CRON_REVISION: &str = own!("cron:revision");
pub const CRON_APP: &str = own!("cron:app");
pub const CRON_CLOCK: &str = own!("cron:clock");
pub const WAITING_QUEUES: &str = own!("waiting-queues");
pub const PAUSED_CLASSES: &str = own!("paused-classes");
pub const HELD_LISTS: &str = own!("held-lists");
pub const WAITING_INDEXES: [&str; 3] = [WAITING_QUEUES, PAUSED_CLASSES, HELD_LISTS];
pub const CANCELLED: &str = own!("cancelled");
pub const UNDECIDED: &str = own!("undecided");
pub const BATCH_FILLS: &str = own!("batch-fills");
pub const BATCH_EXPIRIES: [&str; 2] = [own!("batches:expiries"), own!("batches:overdue")];
pub const BATCH_SUMMARIES: [&str; 2] = [own!("batches:open"), own!("batches:totals")];
pub const LAPSING: &str = own!("lapsing");
pub const LIMITER_PREFIX: &str = own!("limiter:");
pub const SENT_PREFIX: &str = own!("sent:");

const WAIT_LIST_SIGNALS: [&str; 2] = [own!("wait-state:"), own!("due:")];

/// The keys that change when one of a queue's wait lists may have a job to give.
pub fn wait_list_signals(queue: &str) -> [String; 2] {
    WAIT_LIST_SIGNALS.map(|prefix| format!("{prefix}{queue}"))
}

/// The queue that a key belongs to, if a change to that key may let a fetch find work.
pub fn queue_signalled_by(key: &str) -> Option<&str> {
    [QUEUE_PREFIX].iter().chain(&WAIT_LIST_SIGNALS).find_map(|prefix| key.strip_prefix(prefix))
}

pub fn answers(request: &str) -> String {
    format!("{}{request}", own!("answers:"))
}

pub fn working(owner: &str) -> String {
    format!("{}{owner}", own!("working:"))
}

/// The hash with a process's limited classes and its limits' sizes.
pub fn rules(owner: &str) -> String {
    format!("{}{owner}", own!("rules:"))
}

/// What a script looks at to learn whether an owner's jobs have slots, or belong to a paused class.
pub fn signs_of_waiting(owner: &str) -> [String; 3] {
    [format!("{}{owner}", own!("holds:")), PAUSED_CLASSES.to_owned(), HELD_LISTS.to_owned()]
}

/// The keys by which the idle capsules that serve one set of queues share the listening.
pub fn listeners_and_standby(queues_digest: &str) -> [String; 2] {
    [own!("listeners:"), own!("standby:")].map(|prefix| format!("{prefix}{queues_digest}"))
}

/// What each class cost in the period that began at this time.
pub fn costs(period_start: u64) -> String {
    format!("{}{period_start}", own!("costs:"))
}

pub const WAKE_PREFIX: &str = own!("wake:");

pub const WAITER_PREFIX: &str = own!("waiter:");

pub fn waiter_seen(key: &str) -> String {
    format!("{}{key}", own!("seen:"))
}

// Sidekiq's own keys.
pub const QUEUES: &str = "queues";
pub const PAUSED: &str = "paused";
pub const SCHEDULE: &str = "schedule";
pub const RETRY: &str = "retry";
pub const DEAD: &str = "dead";
pub const SIDEKIQ_PROCESSES: &str = "processes";
pub const QUEUE_PREFIX: &str = "queue:";

pub fn queue(name: &str) -> String {
    format!("{QUEUE_PREFIX}{name}")
}
