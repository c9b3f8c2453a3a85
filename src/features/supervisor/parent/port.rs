//! The supervisor's `metrics_port`, where a scrape waits for the workers' answers.

use std::time::{Duration, Instant};

use super::children::Children;
use crate::features::supervisor::channel;
use crate::features::telemetry::endpoint::Pages;
use crate::features::telemetry::endpoint::server::Server;

/// How long a scrape waits for a worker, which answers without the GVL.
const WORKER_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Port {
    pub server: Server,
    /// When the workers were asked for their metrics, while clients wait for them.
    scrape_began: Option<Instant>,
}

impl Port {
    pub fn new(server: Server) -> Self {
        Self { server, scrape_began: None }
    }

    pub fn serve(&mut self, children: &mut Children) {
        if let Some(address) = self.server.bind_again() {
            children.iter().for_each(|child| _ = child.send(&channel::Instruction::Listening(address.clone())));
        }
        self.server.serve(children);
        if !self.server.has_scrapes() {
            self.scrape_began = None;
            return;
        }
        let began = *self.scrape_began.get_or_insert_with(|| {
            children.request_metrics();
            Instant::now()
        });
        if began.elapsed() >= WORKER_DEADLINE || !children.iter().any(|child| child.owes_metrics) {
            self.scrape_began = None;
            self.server.answer_scrapes(&children.metrics());
        }
    }
}
