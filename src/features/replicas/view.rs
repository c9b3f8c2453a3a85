//! What `INFO replication` says of a master.

use std::collections::HashMap;

/// A master at one moment. Read just after a write, on the same connection, it is that write's receipt: it says which
/// server took the write, and how far a replica must have come to have it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// Redis's replication id, which is new after each promotion or restart. Empty if the server is no master.
    pub(super) history: String,
    pub(super) offset: u64,
    /// For a promoted replica, its old master's history and the first offset that it did not get.
    inherited: Option<(String, u64)>,
    /// How far each replica has come, by its last word.
    replicas: Vec<u64>,
    /// Redis keeps its backlog for an hour after its last replica has left.
    has_backlog: bool,
}

impl View {
    /// `None` for a server that does not tell its offsets.
    pub fn read(info: &str) -> Option<Self> {
        let fields: HashMap<_, _> = info.lines().filter_map(|line| line.split_once(':')).collect();
        if *fields.get("role")? != "master" {
            return Some(Self::default());
        }
        let number = |name| fields.get(name)?.parse().ok();
        let online = fields.values().filter(|replica| replica.contains("state=online"));
        let replicas = online.filter_map(|replica| replica.split_once("offset=")?.1.split(',').next()?.parse().ok());
        Some(Self {
            history: (*fields.get("master_replid")?).to_owned(),
            offset: number("master_repl_offset")?,
            inherited: fields.get("master_replid2").map(|id| (*id).to_owned()).zip(number("second_repl_offset")),
            replicas: replicas.collect(),
            has_backlog: number("repl_backlog_active") == Some(1),
        })
    }

    pub(super) fn is_master(&self) -> bool {
        !self.history.is_empty()
    }

    /// Whether this master has the write.
    pub(super) fn has(&self, receipt: &Self) -> bool {
        match &self.inherited {
            Some((history, end)) if *history == receipt.history => receipt.offset < *end,
            _ => self.is_master() && self.history == receipt.history && receipt.offset <= self.offset,
        }
    }

    /// Whether this master has replaced the one that took the write, and lacks it.
    pub(super) fn has_dropped(&self, receipt: &Self) -> bool {
        self.inherited.as_ref().is_some_and(|(history, _)| *history == receipt.history) && !self.has(receipt)
    }

    pub(super) fn replicas(&self) -> usize {
        self.replicas.len()
    }

    pub(super) fn replicas_at(&self, offset: u64) -> usize {
        self.replicas.iter().filter(|own| **own >= offset).count()
    }

    /// A promoted replica has none of its own at first. A backup leaves a backlog too, so that alone is no sign.
    pub(super) fn is_replicated(&self) -> bool {
        !self.is_master() || self.replicas() > 0 || (self.has_backlog && self.inherited.is_some())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn view(history: &str, offset: u64, more: &str) -> View {
        let info = format!("role:master\r\nmaster_replid:{history}\r\nmaster_repl_offset:{offset}\r\n{more}\r\n");
        View::read(&info).unwrap()
    }

    #[test]
    fn a_promoted_replica_has_only_the_writes_before_its_promotion() {
        let promoted = view("b", 900, "master_replid2:a\r\nsecond_repl_offset:101");
        let receipts =
            [view("a", 100, ""), view("a", 101, ""), view("b", 900, ""), view("b", 901, ""), view("c", 1, "")];
        assert_eq!(receipts.each_ref().map(|receipt| promoted.has(receipt)), [true, false, true, false, false]);
        assert_eq!(receipts.map(|receipt| promoted.has_dropped(&receipt)), [false, true, false, false, false]);
    }

    #[test]
    fn a_demoted_master_gives_no_receipt_that_anyone_has() {
        let demoted = View::read("role:slave\r\nmaster_replid:b\r\nmaster_repl_offset:5\r\n").unwrap();
        assert!(!view("b", 900, "").has(&demoted) && !demoted.has(&demoted));
    }

    #[test]
    fn a_backup_is_no_replica() {
        let more = "slave0:ip=::1,port=0,state=wait_bgsave,offset=0,lag=0\r\nrepl_backlog_active:1";
        let backed_up = view("a", 5, &format!("{more}\r\nmaster_replid2:0000\r\nsecond_repl_offset:-1"));
        assert!(!backed_up.is_replicated());
        assert!(view("a", 5, "slave0:ip=::1,port=1,state=online,offset=3,lag=0").is_replicated());
    }
}
