//! What the fetcher knows of one queue, between two fetches.

#[derive(Clone, Copy)]
pub(super) struct QueueState {
    /// False once the queue was seen empty, until Redis says that it changed.
    pub maybe_non_empty: bool,
    /// The last fetch left jobs in it.
    pub has_backlog: bool,
    /// It left very many.
    pub is_flooded: bool,
    pub paused: bool,
    /// Its key was not a list at the last fetch.
    pub unreadable: bool,
    /// At the last fetch, one of its wait lists had a job that waited only for a thread.
    pub has_ready_wait_list: bool,
    /// How many of its jobs are running here, and how many here have a grant.
    pub running: usize,
    pub granted: usize,
}

impl Default for QueueState {
    fn default() -> Self {
        Self {
            maybe_non_empty: true,
            has_backlog: false,
            is_flooded: false,
            paused: false,
            unreadable: false,
            has_ready_wait_list: false,
            running: 0,
            granted: 0,
        }
    }
}
