//! What goes wrong, and when.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cluster::{Cluster, READERS, WRITERS};
use plimsoll_servers::Cut;

/// One kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Fault {
    KillWriter,
    KillWriterInTransaction,
    PauseWriter,
    PauseWriterInTransaction,
    KillReader,
    PauseReader,
    CutBeforeCommit,
    CutDuringCommit,
    CutAfterCommit,
    TerminateBackends,
    CrashPostgres,
    PromoteStandby,
    PromoteStandbyThatIsBehind,
    KillRedis,
    PauseRedis,
    JumpServerClock,
    JumpWorkerClock,
}

impl Fault {
    /// Each kind, and how often it strikes in a hundred.
    pub const ALL: [(Self, u32); 17] = [
        (Self::KillWriter, 6),
        (Self::KillWriterInTransaction, 4),
        (Self::PauseWriter, 6),
        (Self::PauseWriterInTransaction, 4),
        (Self::KillReader, 5),
        (Self::PauseReader, 4),
        (Self::CutBeforeCommit, 12),
        (Self::CutDuringCommit, 13),
        (Self::CutAfterCommit, 12),
        (Self::TerminateBackends, 12),
        (Self::CrashPostgres, 3),
        (Self::PromoteStandby, 2),
        (Self::PromoteStandbyThatIsBehind, 1),
        (Self::KillRedis, 4),
        (Self::PauseRedis, 4),
        (Self::JumpServerClock, 4),
        (Self::JumpWorkerClock, 4),
    ];
}

pub struct Schedule {
    random: ChaCha8Rng,
    /// The first round has each kind once, so that a short run has them all.
    first_round: Vec<Fault>,
    struck: BTreeMap<Fault, usize>,
    /// Faults overlap, since what was paused or killed comes back only later.
    repairs: Vec<(Instant, Repair)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Repair {
    Writer(usize),
    Reader(usize),
    Redis,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let (mut random, mut first_round) =
            (ChaCha8Rng::seed_from_u64(seed), Fault::ALL.map(|(fault, _)| fault).to_vec());
        first_round.shuffle(&mut random);
        Self { random, first_round, struck: BTreeMap::new(), repairs: Vec::new() }
    }

    pub fn total(&self) -> usize {
        self.struck.values().sum()
    }

    pub fn strike(&mut self, cluster: &mut Cluster) {
        let rest = Instant::now() + Duration::from_millis(self.random.random_range(100..600));
        while Instant::now() < rest {
            self.repair(cluster, Instant::now());
            std::thread::sleep(Duration::from_millis(20));
        }
        let drawn = Fault::ALL.choose_weighted(&mut self.random, |&(_, weight)| weight).unwrap().0;
        let fault = self.first_round.pop().unwrap_or(drawn);
        *self.struck.entry(fault).or_default() += 1;
        if let Some(repair) = self.inflict(fault, cluster) {
            // Some pauses end within the lease, and most outlast it.
            self.repairs
                .push((Instant::now() + Duration::from_millis(self.random.random_range(300..2500)), repair));
        }
    }

    pub fn finish(mut self, cluster: &mut Cluster) -> BTreeMap<Fault, usize> {
        self.repair(cluster, Instant::now() + Duration::from_secs(3600));
        self.struck
    }

    fn inflict(&mut self, fault: Fault, cluster: &mut Cluster) -> Option<Repair> {
        let (writer, reader) = (self.random.random_range(0..WRITERS.len()), self.random.random_range(0..2));
        // A user's COMMIT, or a statement of ours that commits by itself.
        let commit = *["COMMIT\0", "COMMIT\0", ".append(", ".append(", ".renew(", ".settle(", ".trim("]
            .choose(&mut self.random)
            .unwrap();
        let delay = Duration::from_millis(*[0, 5, 50, 1500].choose(&mut self.random).unwrap());
        let offset = *[-86_400, -30, -2, 0, 2, 30, 86_400].choose(&mut self.random).unwrap();
        let tell = |line| _ = writeln!(cluster.writers[writer].0.stdin.as_ref().unwrap(), "{line}");
        match fault {
            Fault::KillWriterInTransaction => tell("kill"),
            Fault::PauseWriterInTransaction => tell("stop"),
            Fault::KillWriter => cluster.writers[writer].end(Signal::SIGKILL),
            Fault::PauseWriter => cluster.writers[writer].signal(Signal::SIGSTOP),
            Fault::KillReader => cluster.readers[reader].end(Signal::SIGKILL),
            Fault::PauseReader => cluster.readers[reader].signal(Signal::SIGSTOP),
            Fault::CutBeforeCommit => cluster.proxy.arm(commit, Cut::Before),
            Fault::CutDuringCommit => cluster.proxy.arm(commit, Cut::During(delay)),
            Fault::CutAfterCommit => cluster.proxy.arm(commit, Cut::After),
            Fault::TerminateBackends => {
                let busy_first = "SELECT pid FROM pg_stat_activity WHERE usename = 'app' ORDER BY state = 'idle', random() LIMIT 5";
                cluster.primary.sql(&format!("SELECT pg_terminate_backend(pid) FROM ({busy_first}) victims"));
            }
            Fault::CrashPostgres => cluster.crash_primary(),
            Fault::PromoteStandby => cluster.fail_over(),
            Fault::PromoteStandbyThatIsBehind => cluster.fail_over_with_loss(),
            Fault::KillRedis => cluster.redis.process.end(Signal::SIGKILL),
            Fault::PauseRedis => cluster.redis.process.signal(Signal::SIGSTOP),
            Fault::JumpServerClock => cluster.set_clock("server", offset),
            Fault::JumpWorkerClock => {
                cluster.set_clock([WRITERS[writer], READERS[reader]][(writer + reader) % 2], offset)
            }
        }
        match fault {
            Fault::PauseWriter | Fault::PauseWriterInTransaction => Some(Repair::Writer(writer)),
            Fault::PauseReader => Some(Repair::Reader(reader)),
            Fault::KillRedis | Fault::PauseRedis => Some(Repair::Redis),
            _ => None,
        }
    }

    fn repair(&mut self, cluster: &mut Cluster, now: Instant) {
        for (_, repair) in self.repairs.extract_if(.., |&mut (due, _)| due <= now) {
            match repair {
                Repair::Reader(reader) => cluster.readers[reader].signal(Signal::SIGCONT),
                Repair::Redis if cluster.redis.process.is_running() => {
                    cluster.redis.process.signal(Signal::SIGCONT)
                }
                Repair::Redis => cluster.redis.resume(),
                Repair::Writer(_) => {}
            }
        }
        // A writer may get to its transaction, and stop itself, only after its repair was due.
        for (writer, process) in cluster.writers.iter_mut().enumerate() {
            if self.repairs.iter().all(|&(_, repair)| repair != Repair::Writer(writer)) {
                process.signal(Signal::SIGCONT);
            }
        }
        cluster.revive();
    }
}
